"""Fits a predator-prey model to noisy counts, through an ODE solver that chooses its own steps.

    python examples/adaptive_ode.py

The solver is a `while_loop` whose trips depend on the parameters, and some of whose steps are
rejected. Its gradient comes from `ix.value_and_grad`, with no adjoint written by hand.
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy import integrate, optimize

import indicial as ix

NAMES = "birth", "predation", "death", "feeding"
TRUTH, GUESS = np.array([1.1, 0.4, 0.8, 0.1]), np.array([0.9, 0.3, 1.0, 0.15])
START, NOISE = np.array([20.0, 1.0]), 0.1


def lotka_volterra(rates, y):
    (birth, predation, death, feeding), (prey, predators) = rates, y
    return np.stack([prey * (birth - predation * predators), predators * (feeding * prey - death)])


def bogacki_shampine(slope, y, h):
    """A third-order step, and how far it is from a second-order one."""
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + 3 * h / 4 * k2)
    new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return new, h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new)) / 72


def solve(slope, start, times, tolerance=1e-4, patience=10_000):
    """The solution at `times`, from time 0, and the steps accepted and rejected before each.

    It is NaN from the first interval that takes more than `patience` attempts.
    """

    def attempt(state):
        left, y, h, accepted, rejected = state
        h = ix.minimum(h, left)
        new, error = bogacki_shampine(slope, y, h)
        # The steps are a choice of the method's. The solution doesn't depend on them.
        excess = ix.stop_gradient(ix.max(abs(error) / (1 + abs(y))) / tolerance)
        next_h = h * ix.clip(0.9 * excess ** (-1 / 3), 0.2, 5.0)
        return ix.cond(
            excess <= 1,
            lambda: (left - h, new, next_h, accepted + 1, rejected),
            lambda: (left, y, next_h, accepted, rejected + 1),
        )

    def unfinished(state):
        left, _, _, accepted, rejected = state
        return (left > 0) & (accepted + rejected < patience)

    def interval(y, span):
        left, y, _, accepted, rejected = ix.while_loop(unfinished, attempt, (span, y, span, 0, 0))
        y = ix.where(left == 0, y, np.nan)
        return y, (y, accepted, rejected)

    return ix.scan(interval, start, ix.diff(times, prepend=0.0))[1]


@ix.jit
def populations(rates, times, tolerance=1e-4):
    return solve(partial(lotka_volterra, rates), START, times, tolerance)


def misfit(log_rates, times, counts, tolerance=1e-4):
    predicted, _, _ = populations(ix.exp(log_rates), times, tolerance)
    return ix.mean(ix.log(predicted / counts) ** 2)


def observe(times, rng):
    """Noisy counts of the true populations, which SciPy's solver supplies."""
    slope = lambda _, y: lotka_volterra(TRUTH, y)
    exact = integrate.solve_ivp(slope, (0, times[-1]), START, t_eval=times, rtol=1e-10).y.T
    return exact * rng.lognormal(0, NOISE, exact.shape)


def fit(times, counts):
    objective = ix.jit(ix.value_and_grad(misfit))
    found = optimize.minimize(objective, np.log(GUESS), (times, counts), jac=True, tol=1e-3)
    return np.exp(found.x), found


def plot(times, counts, rates, path):
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    curves, steps = figure.subplots(2, sharex=True, height_ratios=(2.5, 1))
    fine = np.linspace(0, times[-1], 400)
    guessed, fitted = populations(GUESS, fine)[0], populations(rates, fine)[0]
    for k, species in enumerate(("prey", "predators")):
        curves.plot(times, counts[:, k], f"C{k}o", markersize=4, label=species)
        curves.plot(fine, guessed[:, k], f"C{k}:", alpha=0.6, label="first guess")
        curves.plot(fine, fitted[:, k], f"C{k}", label="fit")
    _, accepted, rejected = populations(rates, times)
    bar = partial(steps.bar, times, width=-0.9 * times[0], align="edge")
    bar(accepted, color="0.6", label="accepted")
    bar(rejected, bottom=accepted, color="C3", label="rejected")
    curves.set(ylabel="population")
    steps.set(xlabel="time", ylabel="solver steps")
    for axes in (curves, steps):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=120)


def main():
    times = np.linspace(0.5, 15, 30)
    counts = observe(times, np.random.default_rng(0))
    rates, found = fit(times, counts)
    print(f"{found.message} It took {found.nfev} gradients.")
    for name, rate, truth in zip(NAMES, rates, TRUTH):
        print(f"{name:>9}: {rate:.3f}, truly {truth}")
    _, accepted, rejected = populations(rates, times)
    print(f"the solver accepts {accepted.sum()} steps and rejects {rejected.sum()}")
    plot(times, counts, rates, "adaptive_ode.png")
    print("saved adaptive_ode.png")


if __name__ == "__main__":
    main()
