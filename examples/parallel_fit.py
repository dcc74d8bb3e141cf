"""Fits three spectral lines to noisy samples that are spread over MPI ranks.

    mpiexec -n 2 python examples/parallel_fit.py

It needs pip install "indicial[examples,mpi]", and pip install mpich if the machine has no MPI.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import indicial as ix
from indicial import distributed

TRUTH = {"height": [2.0, 1.2, 3.0], "centre": [2.5, 4.6, 7.0], "width": [0.5, 0.9, 0.3]}
GUESS = {"height": [1.0, 1.0, 1.0], "centre": [2.0, 5.0, 7.5], "width": [0.7, 0.7, 0.7]}
NOISE = 0.2


def spectrum(lines, x):
    height, centre, width = (ix.asarray(lines[name]) for name in ("height", "centre", "width"))

    def line(i, k):
        return height[k] / (1 + ((x[i] - centre[k]) / width[k]) ** 2)

    return ix.build(lambda i: ix.sum(lambda k: line(i, k)))


def squared_error(lines, x, y):
    return ix.sum((spectrum(lines, x) - y) ** 2)


def measure(samples, rank, ranks):
    """This rank's stretch of the spectrum. No rank sees enough to fit it alone."""
    x = np.array_split(np.linspace(0, 10, samples), ranks)[rank]
    return x, np.asarray(spectrum(TRUTH, x)) + np.random.default_rng(rank).normal(0, NOISE, len(x))


def fit(x, y, steps):
    """Every rank gets the same gradient, so their copies of the parameters stay alike."""
    total_error = distributed.value_and_grad(ix.jit(squared_error))
    lines, optimiser = {name: np.array(guess) for name, guess in GUESS.items()}, ix.optim.adam(0.05)
    state, step = optimiser.init(lines), ix.jit(optimiser.step)
    for _ in range(steps):
        lines, state = step(lines, total_error(lines, x, y)[1], state)
    return lines, total_error(lines, x, y)[0]


def plot(shares, lines, path):
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for rank, (x, y) in enumerate(shares):
        axes.plot(x, y, ".", markersize=2, alpha=0.5, label=f"rank {rank}")
    grid = np.linspace(0, 10, 500)
    axes.plot(grid, np.asarray(spectrum(lines, grid)), "k", label="fit")
    axes.set(xlabel="frequency", ylabel="intensity")
    axes.legend(markerscale=5)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=200_000, help="in all, over the ranks")
    parser.add_argument("--steps", type=int, default=250)
    parser.add_argument("--output", default="parallel_fit.png")
    options, comm = parser.parse_args(), MPI.COMM_WORLD
    if options.samples < 1:
        parser.error("--samples must be at least 1")

    x, y = measure(options.samples, comm.rank, comm.size)
    lines, error = fit(x, y, options.steps)
    thinning = max(options.samples // 4000, 1)
    shares = comm.gather((x[::thinning], y[::thinning]))
    if comm.rank == 0:
        for name, truth in TRUTH.items():
            print(f"{name}: {np.round(lines[name], 2)}, truly {truth}")
        print(f"rms error: {np.sqrt(error / options.samples):.4f} on {comm.size} ranks")
        plot(shares, lines, options.output)
        print(f"saved {options.output}")


if __name__ == "__main__":
    main()
