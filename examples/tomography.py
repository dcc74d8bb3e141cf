"""Recovers an image from its X-ray shadows, by differentiating a sparse matrix product.

    python examples/tomography.py

Each ray is a row of a matrix in compressed sparse row (CSR) form. Rays cross different numbers of
pixels, so the product is a ragged loop: the data says where each row starts and ends.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

import indicial as ix

SIDE, ANGLES, RAYS = 64, 24, 96
NOISE, SMOOTHING = 0.1, 0.15


def csr_product(values, columns, starts, x):
    """Row `r` of the matrix has `values[starts[r]:starts[r + 1]]`, in those `columns`."""

    def row(r):
        add_entry = lambda e, total: total + values[e] * x[columns[e]]
        return ix.fori_loop(starts[r], starts[r + 1], add_entry, 0.0)

    return ix.build(row, len(starts) - 1)


def total_variation(image):
    """The length of the image's edges, weighted by their contrast."""

    def steepness(i, j):
        down, across = image[i + 1, j] - image[i, j], image[i, j + 1] - image[i, j]
        return ix.sqrt(down**2 + across**2 + 1e-4)

    return ix.sum(steepness, (SIDE - 1, SIDE - 1))


def objective(pixels, matrix, shadows):
    misfit = ix.sum((csr_product(*matrix, pixels) - shadows) ** 2) / 2
    return misfit + SMOOTHING * total_variation(pixels.reshape(SIDE, SIDE))


def pixel_centres():
    return np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2


def phantom():
    """Overlapping ellipses, each with a density, a centre and two radii."""
    v, u = pixel_centres() / (SIDE / 2)
    ellipses = [
        (1.0, 0.0, 0.0, 0.75, 0.92),
        (-0.6, 0.0, 0.0, 0.65, 0.82),
        (-0.35, -0.25, -0.1, 0.14, 0.4),
        (0.4, 0.25, -0.25, 0.2, 0.2),
        (0.25, 0.15, 0.45, 0.3, 0.12),
    ]
    return sum(rho * (np.hypot((u - x) / a, (v - y) / b) < 1) for rho, x, y, a, b in ellipses)


def scanner():
    """At each angle, a pixel's shadow is shared between the two nearest rays."""
    v, u = pixel_centres()
    angles = np.linspace(0, np.pi, ANGLES, endpoint=False)[:, None]
    ray, beyond = np.divmod(u * np.cos(angles) + v * np.sin(angles) + (RAYS - 1) / 2, 1)
    rows = (ray.astype(int) + RAYS * np.arange(ANGLES)[:, None]).ravel()
    columns, shape = np.tile(np.arange(SIDE**2), ANGLES), (ANGLES * RAYS, SIDE**2)
    near = sparse.csr_array((1 - beyond.ravel(), (rows, columns)), shape)
    return near + sparse.csr_array((beyond.ravel(), (rows + 1, columns)), shape)


@threadpool_limits.wrap(1)  # L-BFGS-B's matrices are so small that BLAS's threads only slow it.
def reconstruct(matrix, shadows):
    return optimize.minimize(
        ix.jit(ix.value_and_grad(objective)),
        np.zeros(SIDE**2),
        ((matrix.data, matrix.indices, matrix.indptr), shadows),
        jac=True,
        method="L-BFGS-B",
        tol=1e-5,
    )


def plot(truth, shadows, pixels, path):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    middle.imshow(shadows.reshape(ANGLES, RAYS), "bone", aspect="auto", extent=(0, RAYS, 180, 0))
    middle.set(title=f"Its shadows from {ANGLES} angles", xlabel="ray", ylabel="degrees")
    for axes, image, title in ((left, truth, "The object"), (right, pixels, "Recovered")):
        axes.imshow(image.reshape(SIDE, SIDE), "bone", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=120)


def main():
    matrix, truth = scanner(), phantom()
    lengths = np.diff(matrix.indptr)
    print(f"{len(lengths)} rays, which cross from {lengths.min()} to {lengths.max()} pixels")
    shadows = matrix @ truth + np.random.default_rng(0).normal(0, NOISE, len(lengths))
    found = reconstruct(matrix, shadows)
    print(f"rms error after {found.nfev} gradients: {np.sqrt(np.mean((found.x - truth) ** 2)):.4f}")
    plot(truth, shadows, found.x, "tomography.png")
    print("saved tomography.png")


if __name__ == "__main__":
    main()
