"""The elementary functions of float32 and float64. docs/accuracy.md gives their error bounds.

Every formula here holds whether or not the target fuses `fma`.
"""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from indicial.backends.cpu.assembly import Function
from indicial.backends.cpu.maths.angles import arccos, arcsin, arctan, arctan2
from indicial.backends.cpu.maths.exponential import erf, erfc, exp, expm1, tanh, tanh_offset
from indicial.backends.cpu.maths.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh
from indicial.backends.cpu.maths.hypotenuse import hypot
from indicial.backends.cpu.maths.libm import call_libm, lgamma
from indicial.backends.cpu.maths.logarithm import log, log1p, log2, log10
from indicial.backends.cpu.maths.power import power
from indicial.backends.cpu.maths.trigonometry import cos, sin, tan
from indicial.backends.cpu.values import Value, call_routine

# Inlining saves up to a third of a call's time, but each 256-bit register's worth of a copy takes
# 1 to 2 ms to compile. A function that has inlined this many makes calls from then on.
_INLINING_BUDGET = 8
_inlined_registers: WeakKeyDictionary[Function, int] = WeakKeyDictionary()


def _inline_within_budget(body: Callable[[Value], Value], x: Value) -> Value:
    spent = _inlined_registers.get(x.code, 0)
    _inlined_registers[x.code] = spent + max(1, x.lanes * x.width // 256)
    return call_routine(body.__name__, body, [x], inline=spent < _INLINING_BUDGET)


def _call(body: Callable[..., Value], *arguments: Value) -> Value:
    return call_routine(body.__name__, body, arguments, inline=False)


_SHORT = exp, expm1, log, log1p, log2, log10, sin, cos, tanh, tanh_offset, erf, erfc
_TOO_LONG_TO_GAIN: tuple[Callable[..., Value], ...] = (
    *(power, tan, arcsin, arccos, arctan, arctan2),
    *(sinh, cosh, arcsinh, arccosh, arctanh),
)

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{body.__name__: partial(_inline_within_budget, body) for body in _SHORT},
    **{body.__name__: partial(_call, body) for body in _TOO_LONG_TO_GAIN},
    "hypot": hypot,
    "cbrt": partial(call_libm, "cbrt"),
    "lgamma": lgamma,
}
