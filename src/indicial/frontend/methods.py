"""NumPy's methods, attributes and dispatch protocols for `Array`."""

import functools
import math
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from indicial.errors import TraceError, error
from indicial.frontend import protocols
from indicial.frontend.handle import (
    Handle,
    as_array,
    check_dtype,
    is_array_like,
    is_traced,
    namespace,
    value_of,
    viewed,
    wrap,
)
from indicial.frontend.scope import current
from indicial.index import maps
from indicial.ir.types import DTYPES, HALVES
from indicial.primitives import elementwise as el

if TYPE_CHECKING:
    from indicial.frontend.array import Array

_API_VERSIONS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class _UnsupportedAttribute(TraceError, AttributeError):
    """Both, so that `hasattr` answers instead of raising."""


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = protocols.call_function(function, args, kwargs)
    if isinstance(result, np.generic) and result.dtype in DTYPES:
        return as_array(result)
    return result


def _method(function: Any) -> Callable[..., "Array"]:
    def method(self: Handle, *args: Any, **kwargs: Any) -> "Array":
        return _call(function, self, *args, **kwargs)  # type: ignore[no-any-return]

    method.__name__ = function.__name__
    method.__doc__ = f"As `numpy.ndarray.{function.__name__}`."
    return method


def _packed(sizes: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` means `x.reshape((2, 3))`."""
    return sizes[0] if len(sizes) == 1 else sizes


def _leads(kind: type, protocol: str) -> bool:
    """Whether another array type, which we can't read as plain numbers, should serve a call."""
    if issubclass(kind, Handle | np.ndarray) or not hasattr(kind, protocol):
        return False
    return kind.__module__.startswith("indicial") or not hasattr(kind, "__array__")


class Methods(Handle):
    __slots__ = ()
    __pandas_priority__ = 5000  # Above pandas' own, whose operators would convert us to NumPy.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if any(_leads(type(x), "__array_ufunc__") for x in args):
            return NotImplemented
        return protocols.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        if any(_leads(kind, "__array_function__") for kind in types):
            return NotImplemented
        return protocols.call_function(function, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in _API_VERSIONS:
            cause = f"Version {api_version!r} of the Array API standard isn't supported."
            raise error(ValueError, cause, f"Use one of {_API_VERSIONS}.")
        return namespace()

    def __getattr__(self, name: str) -> Any:
        """The rest of `ndarray` (`flags`, `tobytes` …) is there for concrete arrays."""
        if name == "at":
            remedy = "Assign instead: `x[i] = v`, or `np.add.at(x, i, v)`. `x.copy()` keeps `x`."
            raise error(AttributeError, "An `Array` has no `.at`, since it is mutable.", remedy)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Array' object has no attribute {name!r}", name=name, obj=self)
        if is_traced(self):
            raise protocols.unsupported(f"`numpy.ndarray.{name}`", _UnsupportedAttribute)
        if callable(method := getattr(np.ndarray, name)):
            return functools.partial(_call, method, self)
        return getattr(protocols.numbers_of(self), name)

    def __contains__(self, value: Any) -> bool:
        return is_array_like(value) and bool(np.any(np.equal(as_array(self), value)))

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(self.round()) if ndigits is None else self.round(ndigits)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: Any, /, *, stream: Any = None) -> "Array":
        """The array itself: its one device is `"cpu"`."""
        if device != self.device or stream is not None:
            cause = f"An `Array` can't move to the device {device!r}, or use a stream."
            raise error(ValueError, cause, "Pass CUDA arrays to `ix.jit` to run on a GPU.")
        return as_array(self)

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return viewed(self, maps.transposition(self.shape, range(len(self.shape))[::-1]))

    @property
    def mT(self) -> "Array":
        """A view with the last two axes swapped."""
        rank = len(self.shape)
        if rank < 2:
            cause = f"`mT` needs two axes or more, and the shape is {self.shape}."
            raise error(ValueError, cause, "Add an axis with `None`.")
        return viewed(self, maps.transposition(self.shape, (*range(rank - 2), rank - 1, rank - 2)))

    @property
    def real(self) -> "Array":
        return as_array(self)

    @property
    def imag(self) -> "Array":
        return viewed(np.zeros((), self.dtype), maps.broadcast((), self.shape))

    @property
    def flat(self) -> Any:
        """The elements in C order. Assigning to them writes through."""
        if current.scope is None and self._view is None and not is_traced(self):
            return protocols.numbers_of(self).flat
        return viewed(self, maps.reshaping(self.shape, (math.prod(self.shape),)))

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = np.resize(value, math.prod(self.shape))

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "Array":
        """As `numpy.ndarray.astype`."""
        if not is_traced(self):
            numbers = protocols.numbers_of(self)
            result = numbers.astype(dtype, order, casting, subok, copy)
            return as_array(self) if result is numbers else protocols.from_numpy(result)
        dtype = check_dtype(np.dtype(dtype))
        if dtype not in HALVES or casting != "same_kind":
            np.empty(0, self.dtype).astype(dtype, casting=casting)  # Raises if the rule forbids it.
        if not copy and dtype == self.dtype and not self._weak:
            return as_array(self)
        return wrap(el.cast(value_of(self), dtype))

    def copy(self, order: str = "C") -> "Array":
        """As `numpy.ndarray.copy`. A traced array has no memory order to choose."""
        return self.astype(self.dtype, order)

    def view(self, *args: Any, **kwargs: Any) -> "Array":
        """As `numpy.ndarray.view`. A traced array's bytes can't be read as another dtype."""
        if (*args, *kwargs.values()) in ((), (self.dtype,)):
            return as_array(self)[...]
        return _call(np.ndarray.view, self, *args, **kwargs)  # type: ignore[no-any-return]

    def flatten(self, order: str = "C") -> "Array":
        """As `numpy.ndarray.flatten`."""
        return self.ravel(order).copy()

    def reshape(self, *shape: Any, **options: Any) -> "Array":
        """As `numpy.ndarray.reshape`."""
        return _call(np.reshape, self, _packed(shape), **options)  # type: ignore[no-any-return]

    def transpose(self, *axes: Any) -> "Array":
        """As `numpy.ndarray.transpose`."""
        return _call(np.transpose, self, _packed(axes)) if axes else self.T

    def fill(self, value: Any) -> None:
        """Sets every element to the scalar `value`."""
        if np.ndim(value):
            cause = f"`fill` takes a scalar, not a value of shape {np.shape(value)}."
            raise error(ValueError, cause, "Write `x[...] = value` to broadcast.")
        as_array(self)[...] = value

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Sorts in place."""
        as_array(self)[...] = _call(np.sort, self, axis, *args, **kwargs)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        """Partitions in place."""
        as_array(self)[...] = _call(np.partition, self, *args, **kwargs)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **kwargs: Any) -> "Array":
        """As `numpy.ndarray.clip`."""
        return _call(np.clip, self, min, max, *args, **kwargs)  # type: ignore[no-any-return]

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> "Array":
        """As `numpy.ndarray.compress`."""
        return _call(np.compress, condition, self, *args, **kwargs)  # type: ignore[no-any-return]

    def choose(self, *choices: Any, **options: Any) -> "Array":
        """As `numpy.ndarray.choose`."""
        return _call(np.choose, self, _packed(choices), **options)  # type: ignore[no-any-return]

    def conjugate(self) -> "Array":
        """The array itself, since it is real."""
        return as_array(self)

    conj = conjugate
    all, any, sum, prod = map(_method, (np.all, np.any, np.sum, np.prod))
    max, min, argmax, argmin = map(_method, (np.max, np.min, np.argmax, np.argmin))
    mean, var, std, round = map(_method, (np.mean, np.var, np.std, np.round))
    cumsum, cumprod, dot, trace = map(_method, (np.cumsum, np.cumprod, np.dot, np.trace))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    diagonal, repeat, take, put = map(_method, (np.diagonal, np.repeat, np.take, np.put))
    argsort, argpartition = map(_method, (np.argsort, np.argpartition))
    nonzero, searchsorted = map(_method, (np.nonzero, np.searchsorted))
