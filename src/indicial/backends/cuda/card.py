"""A GPU, through CuPy. Work goes to the current stream, and memory comes from CuPy's pool."""

import importlib
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from indicial.backends import cache as disk_cache
from indicial.errors import error
from indicial.index.maps import Shape
from indicial.ir.types import DType

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
SPINNING_SECONDS = 0.01


def cupy() -> Any:
    """CuPy, with a driver behind it."""
    try:
        module = importlib.import_module("cupy")
    except ImportError as cause:
        raise error(
            ImportError,
            "Running on a GPU needs CuPy, which can't be imported.",
            "Install `indicial[cuda]` for CUDA 12, or `indicial[cuda13]`.",
        ) from cause
    try:
        module.cuda.runtime.getDeviceCount()
    except module.cuda.runtime.CUDARuntimeError as cause:
        raise error(
            RuntimeError,
            f"CUDA found no GPU that it can use: {cause}.",
            "Check NVIDIA's driver with `nvidia-smi`, or pass NumPy arrays to run on the CPU.",
        ) from cause
    return module


class Card:
    """Its methods are those of `executor.Device`. They expect it to be the current device."""

    def __init__(self, number: int) -> None:
        self.xp, self.number = cupy(), number
        self.cuda = self.xp.cuda
        self.empty = self.xp.ndarray

    def selected(self) -> Any:
        """A context in which it is the current device."""
        return self.cuda.Device(self.number)

    def holds(self, x: Any) -> bool:
        """Whether a kernel can take `x` as it is."""
        is_ours = type(x) is self.xp.ndarray and x.data.device_id == self.number
        return is_ours and x.flags.c_contiguous

    def adopt(self, x: Any) -> Any:
        with self.selected():
            return x if isinstance(x, self.xp.ndarray) else self.xp.from_dlpack(x)

    def load(self, source: str, names: Sequence[str]) -> dict[str, Callable[..., None]]:
        module = self.cuda.Module()
        module.load(self._binary(source))
        return {name: module.get_function(name) for name in names}

    def _binary(self, source: str) -> bytes:
        """Not through `cupy.RawModule`, which always flushes subnormals to zero."""
        nvrtc = self.cuda.nvrtc
        options = (*NVRTC_OPTIONS, f"--gpu-architecture=sm_{self.selected().compute_capability}")
        key = disk_cache.make_key("cuda", str(nvrtc.getVersion()), *options, source)
        binary = disk_cache.get(key)
        if binary is None:
            program = nvrtc.createProgram(source, "indicial.cu", (), ())
            try:
                nvrtc.compileProgram(program, options)
                disk_cache.put(key, binary := nvrtc.getCUBIN(program))
            except nvrtc.NVRTCError as cause:
                raise RuntimeError(f"NVRTC failed:\n{nvrtc.getProgramLog(program)}") from cause
            finally:
                nvrtc.destroyProgram(program)
        return binary

    def address(self, array: Any) -> int:
        address: int = array.data.ptr
        return address

    def view(self, address: int, dtype: DType, shape: Shape, strides: Shape) -> Any:
        span = dtype.itemsize + sum(max(n - 1, 0) * s for n, s in zip(shape, strides, strict=True))
        memory = self.cuda.UnownedMemory(address, span * bool(address), None, self.number)
        return self.xp.ndarray(shape, dtype, self.cuda.MemoryPointer(memory, 0), strides)

    def clear(self, address: int, size: int) -> None:
        self.cuda.runtime.memsetAsync(address, 0, size, self.cuda.get_current_stream().ptr)

    def copy(self, target: int, source: int, size: int) -> None:
        runtime, stream = self.cuda.runtime, self.cuda.get_current_stream()
        runtime.memcpyAsync(target, source, size, runtime.memcpyDeviceToDevice, stream.ptr)

    def read(self, address: int, dtype: DType, count: int) -> list[Any]:
        """A copy to pageable memory is complete when it returns."""
        runtime, stream = self.cuda.runtime, self.cuda.get_current_stream()
        values = np.empty(count, dtype)
        target = values.__array_interface__["data"][0]
        runtime.memcpyAsync(target, address, values.nbytes, runtime.memcpyDeviceToHost, stream.ptr)
        return list(values.tolist())

    def wait(self) -> None:
        stream, start = self.cuda.get_current_stream(), time.monotonic()
        while not stream.done:
            if time.monotonic() - start > SPINNING_SECONDS:
                time.sleep(SPINNING_SECONDS / 50)

    def interrupt(self, address: int) -> None:
        runtime, flag = self.cuda.runtime, np.ones(1, np.int64)
        aside, stream = self.cuda.Stream(non_blocking=True), self.cuda.get_current_stream()
        while not stream.done:  # The call may not have cleared the word yet.
            runtime.memcpyAsync(address, flag.ctypes.data, 8, runtime.memcpyHostToDevice, aside.ptr)
            aside.synchronize()

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        with self.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        replay: Callable[[], None] = graph.launch
        return replay


@cache
def card(number: int) -> Card:
    return Card(number)
