"""Times selection and loss kernels beside JAX and PyTorch, and checks that all three agree.

    python benchmarks/selection.py

It needs the `bench` extra. A ratio above 1 means that Indicial beats the faster of the other two.
"""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch

import indicial as ix

TINY = float(np.finfo(np.float32).tiny)
SETTLING_SECONDS = 0.2  # Lets one library's spinning workers park before the next is timed.


def jax_loss(y, labels, kind):
    deltas = y - jax.nn.one_hot(labels, y.shape[1], dtype=y.dtype)
    if kind == "sum_squared":
        return 0.5 * (deltas * deltas).sum(1), deltas
    kept, chosen = labels >= 0, jnp.take_along_axis(y, labels[:, None], 1)[:, 0]
    return jnp.where(kept, -jnp.log(chosen + TINY), 0), jnp.where(kept[:, None], deltas, 0)


def torch_loss(y, labels, kind):
    rows, deltas = torch.arange(len(y)), y.clone()
    deltas[rows, labels] -= 1
    if kind == "sum_squared":
        return 0.5 * torch.linalg.vector_norm(deltas, dim=1).square(), deltas
    deltas[labels < 0] = 0
    return torch.where(labels >= 0, -(y[rows, labels] + TINY).log(), 0), deltas


def cases():
    """Each has a name, its arguments, and a function for Indicial, JAX and PyTorch."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((1000, 50_000), np.float32)
    yield (
        "top_k 1000×50000, k=10",
        [scores],
        [partial(top_k, k=10) for top_k in (ix.top_k, jax.lax.top_k, torch.topk)],
    )
    for x in (scores, scores.reshape(-1, 100)[:100_000]):
        yield (
            f"max_and_argmax {len(x)}×{x.shape[1]}",
            [x],
            [ix.max_and_argmax, lambda x: (x.max(1), x.argmax(1)), lambda x: x.max(1)],
        )
    y, labels = rng.random((4096, 1000), np.float32), rng.integers(0, 1000, 4096)
    for kind in ("cross_entropy", "sum_squared"):
        yield (
            f"loss_and_deltas 4096×1000, {kind}",
            [y / y.sum(1, keepdims=True), labels],
            [partial(f, kind=kind) for f in (ix.nn.loss_and_deltas, jax_loss, torch_loss)],
        )


def median_seconds(call, repeats):
    time.sleep(SETTLING_SECONDS)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def compare(args, functions, repeats):
    ours, in_jax = ix.jit(functions[0]), jax.jit(functions[1])
    on_device, tensors = jax.device_put(args), list(map(torch.from_numpy, args))
    calls = [
        lambda: ours(*args),
        lambda: jax.block_until_ready(in_jax(*on_device)),
        lambda: functions[2](*tensors),
    ]
    results, from_jax, from_torch = (call() for call in calls)
    for actual, expected in zip(results, from_jax, strict=True):
        np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-5)
    # PyTorch promises no order among equals, so only its values are compared.
    np.testing.assert_allclose(results[0], from_torch[0].numpy(), rtol=1e-5)
    return [median_seconds(call, repeats) for call in calls]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=11)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(ix.get_num_threads())
    print(f"Median milliseconds, float32, {ix.get_num_threads()} threads")
    print(f"{'':42}{'Indicial':>10}{'JAX':>10}{'PyTorch':>10}{'ratio':>8}")
    for name, args, functions in cases():
        seconds = compare(args, functions, repeats)
        cells = "".join(f"{1000 * s:10.2f}" for s in seconds)
        print(f"{name:42}{cells}{min(seconds[1:]) / seconds[0]:8.2f}", flush=True)


if __name__ == "__main__":
    main()
