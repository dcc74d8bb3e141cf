"""The loops that `benchmarks/loops.py` times give the right values and gradients."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import indicial as ix

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "loops.py"))


@pytest.mark.parametrize("loop", BENCHMARK["LOOPS"], ids=lambda loop: loop.__name__)
def test_a_loop_agrees_with_python(loop):
    rng = np.random.default_rng(0)
    x, order = rng.normal(1, 0.1, 100), rng.integers(0, 100, 100)

    states = [np.zeros(100)]  # Lane k carries a complex step in x[k].
    for stepped in (x[:, None] + 1e-30j * np.eye(100))[order]:
        states.append(states[-1] * stepped + 1)
    expected = sum(states) if "write" in loop.__name__ else states[-1]

    f = partial(loop, BENCHMARK["UPDATES"]["s * x + 1"])
    value, slopes = ix.jit(ix.value_and_grad(f))(x, order)
    np.testing.assert_allclose(value, expected[0].real, rtol=1e-12)
    np.testing.assert_allclose(slopes, expected.imag * 1e30, rtol=1e-12)
