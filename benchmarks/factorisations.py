"""Small factorisations in batches, beside NumPy."""

import timeit

import numpy as np

import indicial as ix

RNG = np.random.default_rng(0)


def milliseconds(f, x):
    f(x)
    return 1e3 * min(timeit.repeat(lambda: f(x), number=1, repeat=5))


def main():
    print("| Milliseconds | NumPy | Indicial |\n| --- | ---: | ---: |")
    for count, n in ((20_000, 3), (2_000, 12)):
        roots = RNG.normal(size=(count, n, n))
        stack = roots @ roots.mT + np.eye(n)
        for f in (np.linalg.cholesky, np.linalg.inv, np.linalg.slogdet, np.linalg.qr):
            times = (f"{milliseconds(g, stack):.2f}" for g in (f, ix.jit(f)))
            print(f"| `{f.__name__}`, {count:,} of {n} × {n} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
