"""Times the yardstick on a GPU, beside JAX on the same card. It needs CuPy, and JAX with CUDA.

A time is the median of calls that each wait for their results. Both libraries multiply float32
matrices in full precision, and their results must agree. The yardstick's JAX is tuned for a CPU, so
where its blocking would hobble a GPU, a plain version is timed too and the quicker one counts.
"""

import argparse
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
sys.path.append(str(Path(__file__).parent / "yardstick"))

import candidate
import cupy
import jax
import jax.numpy as jnp
import numpy as np
import peer_jax
import problems
from jax.nn import logsumexp
from run import Failure, check

jax.config.update("jax_default_matmul_precision", "highest")

SECONDS, FEWEST_CALLS = 0.5, 3
LEAST_MEAN, LEAST_RATIO = 2, 0.7  # To JAX, at the sizes that fill a card.
BARS = {("nbody", "filling"): 2, ("mesh", "filling"): 2, ("mlp", "large"): 1}  # Some want more.

# How many times each input is repeated along each axis. `particle` and `saddle` have no size.
COPIES = {
    "gmm": {"x": (32, 1)},
    "kmeans": {"points": (32, 1)},
    "lse": {"x": 64},
    "lstm": dict.fromkeys(["weight", "bias", "extra", "hidden", "cell", "sequence"], 4096),
    "ode": dict.fromkeys(["x", "y0", "w"], 128),
    "ba": {"w": 8, "features": (8, 1), "camera_index": 8, "point_index": 8},
    "heat": dict.fromkeys(["kappa", "u0", "target"], (8, 8)),
    "softdtw": dict.fromkeys(["x", "y"], (4, 1)),
    "mlp": {"x": (64, 1), "labels": 64},
    "cnn": {"x": (32, 1, 1, 1), "labels": 32},
}


def filling(name):
    """Inputs that fill a card, made from the large ones."""
    data = problems.inputs(name, "large")
    match name:
        case "llsq":
            data["n"] *= 256
        case "lstm":
            data["sequence"] = data["sequence"][:256]
        case "det":
            data["a"] = np.random.default_rng(0).random((11, 11))
        case "nbody":
            apart = np.ptp(data["x"]) + 1
            data["x"] = np.concatenate([data["x"] + [k * apart, 0, 0] for k in range(8)])
        case "mesh":
            edges = np.concatenate([data["edges"] + k * len(data["x"]) for k in range(16)])
            data = {key: np.concatenate([x] * 16) for key, x in data.items()} | {"edges": edges}
    return data | {key: np.tile(data[key], n) for key, n in COPIES.get(name, {}).items()}


@peer_jax.gradient("alpha", "mu", "q", "l")
def plain_gmm(alpha, mu, q, l, x, gamma, m):
    k, d = mu.shape
    columns, rows = np.triu_indices(d, 1)
    Q = jnp.zeros((k, d, d)).at[:, rows, columns].set(l) + jnp.exp(q)[:, None] * jnp.eye(d)
    y = jnp.einsum("krc,ic->ikr", Q, x) - jnp.einsum("krc,kc->kr", Q, mu)
    likelihood = logsumexp(alpha + q.sum(1) - jnp.square(y).sum(2) / 2, 1).sum()
    return likelihood - len(x) * logsumexp(alpha) + m * q.sum() - gamma**2 / 2 * (Q * Q).sum()


@peer_jax.gradient("x")
def plain_llsq(x, n, spacing):
    t = jnp.arange(n) * spacing - 1
    return jnp.square(jnp.sign(t) - jnp.polyval(x[::-1], t, unroll=len(x))).sum() / 2


@peer_jax.gradient("w1", "b1", "w2", "b2", "w3", "b3")
def plain_cnn(w1, b1, w2, b2, w3, b3, x, labels):
    for w, b in ((w1, b1), (w2, b2)):
        layout = ("NHWC", "HWIO", "NHWC")
        g = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
        x = jax.lax.reduce_window(
            jax.nn.relu(g + b), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )
    return peer_jax._cross_entropy(x.reshape(len(x), -1) @ w3 + b3, labels)


@peer_jax.gradient("x")
def plain_nbody(x):
    atoms = jnp.arange(len(x))
    r2 = sum(jnp.square(x[:, None, k] - x[:, k]) for k in range(3))
    inverse6 = (1 / jnp.where(atoms[:, None] < atoms, r2, jnp.inf)) ** 3
    return 4 * (inverse6 * inverse6 - inverse6).sum()


def plain_kmeans(points, centroids):
    nearest = (jnp.square(centroids).sum(1) - 2 * points @ centroids.T).argmin(1)
    slope = jax.grad(lambda c: jnp.square(points - c[nearest]).sum())
    first, second = jax.jvp(slope, (centroids,), (jnp.ones_like(centroids),))
    return (first / second,)


def plain_ba(cameras, points, w, features, camera_index, point_index):
    def error(z, feature):
        y = (peer_jax._rotation(z[:3]).reshape(3, 3) * (z[11:14] - z[3:6])).sum(1)
        u = y[:2] / y[2]
        radius2 = (u * u).sum()
        return z[14] * (z[6] * u * (1 + radius2 * (z[9] + z[10] * radius2)) + z[7:9] - feature)

    unknowns = jnp.concatenate([cameras[camera_index], points[point_index], w[:, None]], 1)
    return jax.vmap(jax.jacrev(error))(unknowns, features), jax.grad(lambda v: (1 - v * v).sum())(w)


PLAIN = {
    "gmm": plain_gmm,
    "llsq": plain_llsq,
    "cnn": plain_cnn,
    "nbody": plain_nbody,
    "kmeans": plain_kmeans,
    "ba": plain_ba,
}


def jax_calls(name, data):
    static = {key: x for key, x in data.items() if isinstance(x, int)}
    arrays = {key: jnp.asarray(x) for key, x in data.items() if key not in static}
    if name == "llsq":
        arrays["spacing"] = jnp.asarray(2 / (data["n"] - 1))
    for version in filter(None, [getattr(peer_jax, name), PLAIN.get(name)]):
        compiled = jax.jit(partial(version, **static))
        yield lambda compiled=compiled: [x.block_until_ready() for x in compiled(**arrays)]


def our_call(name, data):
    moved = {key: x if isinstance(x, int) else cupy.asarray(x) for key, x in data.items()}
    start, wait = candidate.prepare(name, moved), cupy.cuda.get_current_stream().synchronize

    def call():
        results = start()
        wait()
        return results

    return call


def seconds(call):
    call()
    times, deadline = [], time.perf_counter() + SECONDS
    while len(times) < FEWEST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(name, size):
    """JAX's time, and ours."""
    data = filling(name) if size == "filling" else problems.inputs(name, size)
    ours, peers = our_call(name, data), list(jax_calls(name, data))
    for peer in peers:
        check(name, [x.get() for x in ours()], [np.asarray(x) for x in peer()])
    return min(map(seconds, peers)), seconds(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--size", choices=["filling", *problems.SIZES], default="filling")
    options = parser.parse_args()
    names = options.names or problems.WORKLOADS
    if unknown := set(names) - set(problems.WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    if jax.default_backend() != "gpu":
        parser.error("JAX has found no GPU: install its CUDA plugin")
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, CuPy {cupy.__version__}, JAX {jax.__version__}\n")
    print("| Workload | JAX (ms) | Indicial (ms) | Ratio | Bar |\n| --- | --: | --: | --: | --- |")
    ratios, passed, fills = [], True, options.size == "filling"
    for name in names:
        try:
            theirs, ours = measure(name, options.size)
        except Failure as failure:
            print(f"| {name} | | | | wrong: {failure} |", flush=True)
            passed = False
            continue
        ratio, bar = theirs / ours, BARS.get((name, options.size), LEAST_RATIO if fills else 0)
        verdict = f"{bar}: {'met' if ratio >= bar else 'missed'}" if bar else ""
        times = f"{theirs * 1e3:.3f} | {ours * 1e3:.3f}"
        print(f"| {name} | {times} | {ratio:.2f} | {verdict} |", flush=True)
        ratios.append(ratio)
        passed &= ratio >= bar
    if len(ratios) == len(problems.WORKLOADS):
        mean = statistics.geometric_mean(ratios)
        print(f"\nGeometric mean {mean:.2f}, median {statistics.median(ratios):.2f}")
        passed &= mean >= LEAST_MEAN or not fills
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
