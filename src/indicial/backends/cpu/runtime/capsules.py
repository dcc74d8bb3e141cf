"""The C functions that NumPy and Cython's modules export."""

import ctypes
from importlib import import_module
from typing import Any


def opened(capsule: object) -> tuple[str, int]:
    """A capsule's name, which is its function's signature, and that function's address."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return signature.decode(), int(address)


def numpy_api() -> Any:
    """The table of addresses behind NumPy's C API."""
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    pointers = ctypes.POINTER(ctypes.c_void_p)
    prototype = ctypes.PYFUNCTYPE(pointers, ctypes.py_object, ctypes.c_char_p)
    table = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    abi_major = ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])() >> 24
    if abi_major != 2:  # Another version may lay out its arrays differently.
        raise ImportError(f"Indicial needs version 2 of NumPy's ABI, and this is {abi_major}.")
    return table
