"""The elementary functions of float32 and float64. docs/accuracy.md gives their error bounds.

Every formula here holds whether or not the target fuses `fma`.
"""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from indicial.backends.cpu.assembly import Function
from indicial.backends.cpu.maths.exponential import erf, exp, expm1, tanh
from indicial.backends.cpu.maths.libm import call_libm, lgamma
from indicial.backends.cpu.maths.logarithm import log, log1p, log2, log10
from indicial.backends.cpu.maths.power import power
from indicial.backends.cpu.maths.trigonometry import cos, sin
from indicial.backends.cpu.values import Value, call_routine

_LIBM_NAMES = {
    **{name: name for name in ["tan", "sinh", "cosh", "hypot", "cbrt", "erfc"]},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
}

# Inlining saves up to a third of a call's time, but each 256-bit register's worth of a copy takes
# 1 to 2 ms to compile. A function that has inlined this many makes calls from then on.
_INLINING_BUDGET = 24
_inlined_registers: WeakKeyDictionary[Function, int] = WeakKeyDictionary()


def _inline_within_budget(body: Callable[[Value], Value], x: Value) -> Value:
    spent = _inlined_registers.get(x.code, 0)
    _inlined_registers[x.code] = spent + max(1, x.lanes * x.width // 256)
    return call_routine(body.__name__, body, [x], inline=spent < _INLINING_BUDGET)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(call_libm, c_name) for name, c_name in _LIBM_NAMES.items()},
    **{
        body.__name__: partial(_inline_within_budget, body)
        for body in [exp, expm1, log, log1p, log2, log10, sin, cos, tanh, erf]
    },
    "lgamma": lgamma,
    "power": lambda x, y: call_routine("power", power, [x, y], inline=False),  # Too long to gain.
}
