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
from run import Failure, check

SECONDS, FEWEST_CALLS = 0.5, 3
BARS = {"nbody*8": 2, "mesh*16": 2, "mlp": 1}  # The least ratio to JAX that is wanted.
ROWS = [*problems.WORKLOADS, "nbody*8", "mesh*16", "mlp*64"]


def enlarged(name, copies):
    """The large inputs, with so many copies of the atoms, the mesh or the batch side by side."""
    data = problems.inputs(name, "large")
    if copies == 1:
        return data
    span = np.ptp(data["x"][:, 0]) + 1
    shifts = {"nbody": {"x": np.array([span, 0, 0])}, "mesh": {"edges": len(data["x"])}}
    shift = shifts.get(name, {})
    for key in ("x", "labels") if name == "mlp" else data:
        data[key] = np.concatenate([data[key] + k * shift.get(key, 0) for k in range(copies)])
    return data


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


PLAIN = {"nbody": plain_nbody, "kmeans": plain_kmeans, "ba": plain_ba}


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


def measure(row):
    """JAX's time, and ours."""
    name, _, copies = row.partition("*")
    data = enlarged(name, int(copies or 1))
    ours, peers = our_call(name, data), list(jax_calls(name, data))
    times = min(map(seconds, peers)), seconds(ours)
    for peer in peers:
        check(row, [x.get() for x in ours()], [np.asarray(x) for x in peer()])
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    rows = parser.parse_args().rows or ROWS
    if unknown := set(rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}")
    if jax.default_backend() != "gpu":
        parser.error("JAX has found no GPU: install its CUDA plugin")
    jax.config.update("jax_default_matmul_precision", "highest")
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, CuPy {cupy.__version__}, JAX {jax.__version__}\n")
    print("| Workload | JAX (ms) | Indicial (ms) | Ratio | Bar |\n| --- | --: | --: | --: | --- |")
    passed = True
    for row in rows:
        try:
            theirs, ours = measure(row)
        except Failure as failure:
            print(f"| {row} | | | | wrong: {failure} |", flush=True)
            passed = False
            continue
        ratio, bar = theirs / ours, BARS.get(row, 0)
        verdict = f"{bar}: {'met' if ratio >= bar else 'missed'}" if bar else ""
        print(
            f"| {row} | {theirs * 1e3:.3f} | {ours * 1e3:.3f} | {ratio:.2f} | {verdict} |",
            flush=True,
        )
        passed &= ratio >= bar
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
