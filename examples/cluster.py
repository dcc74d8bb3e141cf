"""Finds how a cluster of Lennard-Jones atoms arranges itself at its lowest energy.

    python examples/cluster.py
    python examples/cluster.py --atoms 55 --hops 1000

The search is basin hopping: move the atoms, slide down the gradient, and mostly keep what is
lower. Wales and Doye (J. Phys. Chem. A 101, 5111, 1997) list the lowest known energies. Larger
clusters need more hops to reach them.
"""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import optimize
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import indicial as ix


def energy(x):
    """Σ 4 (r⁻¹² − r⁻⁶) over all pairs of the positions `x`, which have the shape (atoms, 3)."""

    def pair(i, j):
        r2 = ix.sum(lambda k: (x[i, k] - x[j, k]) ** 2)
        return ix.where(i < j, 4 * (r2**-6 - r2**-3), 0.0)

    return ix.sum(pair)


# SciPy's optimisers work on flat vectors.
energy_and_slopes = ix.jit(ix.value_and_grad(lambda flat: energy(flat.reshape(-1, 3))))

SPACING = 2 ** (1 / 6)  # A lone pair settles at this distance.
BOND = 1.2 * SPACING  # Nearer atoms are neighbours.
SHAKE, TEMPERATURE = 0.4, 0.8
MOST_ATOMS = 2000


def relax(x, tolerance=1e-3):
    """The energy and positions at the bottom of the basin that `x` is in."""
    options = {"gtol": tolerance, "ftol": 0}
    found = optimize.minimize(
        energy_and_slopes, x.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return found.fun, found.x.reshape(-1, 3)


def scattered(atoms, rng):
    """Random sites of a grid, so that no two atoms start on top of each other."""
    side = int(np.ceil(atoms ** (1 / 3)))
    sites = np.indices((side,) * 3).reshape(3, -1).T
    return SPACING * rng.permutation(sites)[:atoms]


def shaken(x, rng):
    return x + rng.uniform(-SHAKE, SHAKE, x.shape)


def resurfaced(x, rng):
    """Moves an atom with the fewest neighbours to a random place on the surface."""
    x, direction = x - x.mean(axis=0), rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    neighbours = KDTree(x).query_ball_point(x, BOND, return_length=True)
    x[np.argmin(neighbours + rng.random(len(x)))] = direction * (max(x @ direction) + SPACING / 2)
    return x


def basins(atoms, rng):
    """The energy and positions of each local minimum that the search visits, without end."""
    level, x = np.inf, scattered(atoms, rng)
    for move in cycle([shaken, resurfaced]):
        new_level, new_x = relax(move(x, rng))
        yield new_level, new_x
        if new_level < level + rng.exponential(TEMPERATURE):  # Metropolis's rule.
            level, x = new_level, new_x


@threadpool_limits.wrap(1)  # L-BFGS-B's matrices are so small that BLAS's threads only slow it.
def search(atoms, hops, seed):
    """The lowest energy found, its positions, and the energy of every hop."""
    lowest, best, levels = np.inf, None, []
    visits = islice(basins(atoms, np.random.default_rng(seed)), hops)
    progress = tqdm(visits, "searching", total=hops, unit="hop")
    for level, x in progress:
        levels.append(level)
        if level < lowest:
            lowest, best = level, x
            progress.set_postfix_str(f"lowest {lowest:.3f}")
    return *relax(best, tolerance=1e-7), levels


def ball(colour, pixels=160):
    """An image of a glossy sphere that is lit from the upper left."""
    u, v = np.meshgrid(*2 * [np.linspace(-1, 1, pixels)])
    radius = np.hypot(u, v)
    lit = np.clip(-0.4 * u - 0.5 * v + 0.768 * np.sqrt(np.clip(1 - radius**2, 0, 1)), 0, 1)
    shade = np.multiply.outer(0.35 + 0.65 * lit, colour[:3]) + 0.5 * lit[..., None] ** 40
    return np.clip(np.dstack([shade, (1 - radius) * pixels / 2]), 0, 1)


def clearest_view(x):
    """The positions, centred and turned so that the atoms hide one another least."""
    turns = Rotation.from_quat(np.random.default_rng(0).normal(size=(200, 4)))
    views = (turn.apply(x - x.mean(axis=0)) for turn in turns)
    return min(views, key=lambda view: np.exp(-8 * pdist(view[:, :2]) ** 2).sum())


def draw_cluster(axes, x):
    """Balls and sticks, painted from back to front. Atoms with more neighbours are redder."""
    x, radius = clearest_view(x), 0.2
    bonds = KDTree(x).query_pairs(BOND, output_type="ndarray")
    for i, j in bonds:
        inset = radius * (x[j] - x[i]) / np.linalg.norm(x[j] - x[i])
        u, v, depth = np.transpose([x[i] + inset, x[j] - inset])
        haze = np.interp(depth.mean(), (x[:, 2].min(), x[:, 2].max()), (0.92, 0.35))
        axes.plot(u, v, color=3 * [haze], linewidth=8 / len(x) ** (1 / 3), zorder=depth.mean())
    for (u, v, depth), neighbours in zip(x, np.bincount(bonds.ravel(), minlength=len(x))):
        image = ball(colormaps["RdYlBu_r"](0.12 + 0.76 * (neighbours / 12) ** 4))
        axes.imshow(image, extent=(u - radius, u + radius, v - radius, v + radius), zorder=depth)
    reach = np.abs(x[:, :2]).max() + 1.5 * radius
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axes.set_axis_off()


def plot(lowest, x, levels, path):
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    cluster, history = figure.subplots(1, 2)
    draw_cluster(cluster, x)
    cluster.set_title(f"{len(x)} atoms, energy {lowest:.6f}")
    history.plot(levels, ".", alpha=0.5, label="local minimum")
    history.plot(np.minimum.accumulate(levels), "C3", drawstyle="steps-post", label="lowest so far")
    history.set(title="The search", xlabel="hop", ylabel="energy")
    history.spines[["top", "right"]].set_visible(False)
    history.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, frameon=False)
    figure.savefig(path, dpi=130)


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--atoms", type=int, default=13, help="how many (default: 13)")
    parser.add_argument("--hops", type=int, default=200, help="minima to visit (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="of the search (default: 0)")
    parser.add_argument("--output", type=Path, default="cluster.png", help="where the picture goes")
    options = parser.parse_args(arguments)
    for name, least in {"atoms": 2, "hops": 1, "seed": 0}.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if options.atoms > MOST_ATOMS:
        parser.error(f"--atoms must be at most {MOST_ATOMS}: the search would take too long")
    if options.output.suffix.lower() not in (".png", ".jpg", ".pdf", ".svg"):
        parser.error("--output must end in .png, .jpg, .pdf or .svg")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error("--output must name a file in a folder that exists")
    return options


def main(arguments=None):
    options = parse(arguments)
    start = time.perf_counter()
    lowest, x, levels = search(options.atoms, options.hops, options.seed)
    seconds, repeats = time.perf_counter() - start, np.sum(np.array(levels) < lowest + 1e-4)
    print(f"lowest energy of {options.atoms} atoms: {lowest:.6f}")
    print(f"reached in {repeats} of {options.hops} hops, in {seconds:.1f} s with compiling")
    plot(lowest, x, levels, options.output)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
