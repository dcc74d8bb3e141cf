"""`examples/adaptive_ode.py`, against SciPy's solver and the sensitivity equations."""

import runpy
from pathlib import Path

import numpy as np
from matplotlib.image import imread
from scipy import integrate, optimize

import indicial as ix

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "adaptive_ode.py"))
TIMES = np.linspace(0.5, 15, 30)


def reference(rates):
    """The populations, and their slopes by the rates, from equations derived by hand."""
    a, b, c, d = rates

    def slope(_, state):
        (u, v), slopes = state[:2], state[2:].reshape(2, 4)
        by_state = np.array([[a - b * v, -b * u], [d * v, d * u - c]])
        by_rates = np.array([[u, -u * v, 0, 0], [0, 0, -v, u * v]])
        return [a * u - b * u * v, d * u * v - c * v, *(by_state @ slopes + by_rates).flat]

    start = np.pad(EXAMPLE["START"], (0, 8))
    states = integrate.solve_ivp(slope, (0, 15), start, "DOP853", TIMES, rtol=1e-11, atol=1e-11).y.T
    return states[:, :2], states[:, 2:].reshape(-1, 2, 4)


def test_the_solution_and_its_slopes_in_both_modes():
    rates = EXAMPLE["GUESS"]
    expected, expected_slopes = reference(rates)
    solution, accepted, rejected = EXAMPLE["populations"](rates, TIMES, 1e-9)
    np.testing.assert_allclose(solution, expected, rtol=1e-6)
    assert rejected.sum() > 0 and accepted.max() > 2 * accepted.min()
    for jacobian in (ix.jacfwd, ix.jacrev):
        slopes = ix.jit(jacobian(lambda rates: EXAMPLE["populations"](rates, TIMES, 1e-9)[0]))
        np.testing.assert_allclose(slopes(rates), expected_slopes, rtol=1e-5, atol=1e-5)


def test_a_solution_that_blows_up_is_nan_from_then_on():
    solve = ix.jit(lambda times: EXAMPLE["solve"](ix.square, 1.0, times)[0])  # y = 1 / (1 − t)
    np.testing.assert_allclose(solve(np.array([0.5, 2, 3])), [2, np.nan, np.nan], rtol=1e-3)


def test_the_fit_is_scipys(tmp_path, monkeypatch, capsys):
    counts = EXAMPLE["observe"](TIMES, np.random.default_rng(0))
    residuals = lambda rates: np.log(reference(rates)[0] / counts).ravel()
    expected = optimize.least_squares(residuals, EXAMPLE["TRUTH"]).x

    monkeypatch.chdir(tmp_path)
    EXAMPLE["main"]()
    lines = capsys.readouterr().out.splitlines()
    fitted = [float(line.split()[1].rstrip(",")) for line in lines if "truly" in line]
    np.testing.assert_allclose(fitted, expected, atol=2e-3)
    assert "successfully" in lines[0]
    assert imread("adaptive_ode.png").std() > 0.05
