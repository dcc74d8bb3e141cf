"""Calls into the C library, one lane at a time."""

import math

from indicial.backends.cpu.assembly import element_type
from indicial.backends.cpu.values import Value, call_routine, select


def call_libm(name: str, *arguments: Value) -> Value:
    """Applies the C function whose `double` version is called `name`."""
    first = arguments[0]
    symbol = name + "f" if first.width == 32 else name
    if first.lanes == 1:
        return first.named(first.code.call(first.type, symbol, [a.operand for a in arguments]))
    return call_routine(
        f"libm.{name}", lambda *vectors: _loop_over_lanes(symbol, vectors), arguments, inline=False
    )


def lgamma(x: Value) -> Value:
    """SciPy's `gammaln`, which unlike C's function maps -inf to itself."""
    return select(x.equals(-math.inf), x, call_libm("lgamma", x))


def _loop_over_lanes(symbol: str, vectors: tuple[Value, ...]) -> Value:
    """A loop through memory, whose compile time doesn't grow with the lane count."""
    first = vectors[0]
    code, element = first.code, element_type(first.dtype)
    slots = [code.slot(first.type) for _ in vectors]
    for vector, slot in zip(vectors, slots, strict=True):
        code.do(f"store {vector}, ptr {slot}, align 8")
    with code.count(0, first.lanes) as lane:
        places = [code.let(f"getelementptr {element}, ptr {slot}, i64 {lane}") for slot in slots]
        scalars = [f"{element} " + code.let(f"load {element}, ptr {place}") for place in places]
        code.do(f"store {element} {code.call(element, symbol, scalars)}, ptr {places[0]}")
    return first.emit(f"load {first.type}, ptr {slots[0]}, align 8")
