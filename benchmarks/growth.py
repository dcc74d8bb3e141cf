"""Times functions whose cost could grow faster than their input, beside NumPy's.

    python benchmarks/growth.py

A ratio above 1 means that Indicial is faster. It uses one thread, as NumPy does.
"""

import os
import time
import timeit
from functools import partial

import numpy as np

import indicial as ix

RANKED = {
    "`partition`": lambda x: np.partition(x, x.shape[-1] // 2),
    "`argpartition`": lambda x: np.argpartition(x, x.shape[-1] // 2),
    "`median`": partial(np.median, axis=-1),
}


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=7, timer=time.thread_time))


def row(name, f, *args, compared=lambda result: result):
    compiled, start = ix.jit(f), time.thread_time()
    result = compiled(*args)
    first = time.thread_time() - start
    np.testing.assert_allclose(compared(result), compared(f(*args)), rtol=1e-6)
    ours, theirs = seconds(partial(compiled, *args)), seconds(partial(f, *args))
    cells = name, f"{1e3 * first:.0f}", f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}"
    print(f"| {' | '.join(cells)} | {theirs / ours:.2f} |", flush=True)


def middle(name, x, result):
    """Partitions agree only at the rank that was asked for."""
    values = np.take_along_axis(x, result, -1) if name == "`argpartition`" else result
    return values if name == "`median`" else values[..., x.shape[-1] // 2]


def main():
    os.environ["INDICIAL_CACHE"] = "0"
    ix.set_num_threads(1)
    ix.jit(ix.sin)(1.0)  # Loads the runtime, which only the first call of a process pays for.
    rng = np.random.default_rng(0)
    print("| Call | First call, ms | Indicial, ms | NumPy, ms | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for count in (6, 60, 600, 6000):
        p, x = rng.normal(size=count), rng.uniform(-1, 1, 10_000)
        row(f"`polyval`, {count} coefficients at {len(x)} points", np.polyval, p, x)
    for shape, dtype in (((10**6,), "float64"), ((10**6,), "float32"), ((10**4, 100), "float64")):
        x = rng.normal(size=shape).astype(dtype)
        for name, f in RANKED.items():
            label = f"{name}, {'×'.join(map(str, shape))} {dtype}"
            row(label, f, x, compared=partial(middle, name, x))
        for f in (np.sort, np.argsort):
            row(f"`{f.__name__}`, {'×'.join(map(str, shape))} {dtype}", f, x, compared=np.sort)
    knots, places = np.sort(rng.random(2000)), rng.random(10**6)
    for order, at in (("random", places), ("ascending", np.sort(places))):
        row(f"`searchsorted`, {len(at)} {order} points in {len(knots)}", np.searchsorted, knots, at)
        row("`interp`, the same", np.interp, at, knots, knots**2)


if __name__ == "__main__":
    main()
