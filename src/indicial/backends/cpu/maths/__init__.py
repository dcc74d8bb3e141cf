"""The elementary functions of float32 and float64. docs/accuracy.md gives their error bounds.

Every formula here holds whether or not the target fuses `fma`.
"""

from collections.abc import Callable
from functools import partial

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


def _routine(body: Callable[..., Value], *, inline: bool) -> Callable[..., Value]:
    return lambda *arguments: call_routine(body.__name__, body, arguments, inline=inline)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(call_libm, c_name) for name, c_name in _LIBM_NAMES.items()},
    "lgamma": lgamma,
    **{body.__name__: _routine(body, inline=True) for body in [exp, log, tanh]},
    **{
        body.__name__: _routine(body, inline=True)
        for body in [expm1, log1p, log2, log10, sin, cos, erf, power]
    },
}
