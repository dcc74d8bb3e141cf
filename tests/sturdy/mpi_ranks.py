"""What each of two ranks runs for `test_distributed`. It saves every scenario's outcome."""

import pickle
import sys
from pathlib import Path

import numpy as np

import indicial as ix
from indicial import distributed

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(11, 3)), rng.normal(size=11)
PARAMS = {"weights": rng.normal(size=3), "bias": np.float32(0.5), "degree": 2}


def loss(params, x, y):
    return ix.sum((x @ params["weights"] + params["bias"] - y) ** 2)


class Counting:
    """A communicator that notes the size of each buffer that it sums."""

    def __init__(self, comm):
        self.comm, self.sizes = comm, []

    def __getattr__(self, name):
        return getattr(self.comm, name)

    def Allreduce(self, source, buffer):
        self.sizes.append(buffer.size)
        self.comm.Allreduce(source, buffer)


def main():
    from mpi4py import MPI

    rank, counting = MPI.COMM_WORLD.Get_rank(), Counting(MPI.COMM_WORLD)
    share = slice(0, 3) if rank == 0 else slice(3, None)
    everything = slice(None) if rank == 0 else slice(0)

    def gradient(rows, f=loss, **options):
        return distributed.value_and_grad(f, **options)(PARAMS, X[rows], Y[rows])

    def unpicklable(*_):
        class Local(Exception):
            pass

        if rank == 1:
            raise Local("only here")
        return 0.0

    tree = [np.full((2, 2), rank + 1, np.float16), 2**60 + rank, np.array([True, rank]) > 0, None]
    scenarios = {
        "sum": lambda: gradient(share, ix.jit(loss), comm=counting),
        "buffers": lambda: counting.sizes,
        "threads": ix.get_num_threads,
        "index": lambda: gradient(share, lambda p, x, y: p["weights"][3 * rank]),
        "unpicklable": lambda: gradient(share, unpicklable),
        "shapes": lambda: distributed.allreduce({"a": np.ones(2 + rank)}),
        "keys": lambda: distributed.allreduce({"ab"[rank]: 1.0}),
        "string": lambda: distributed.allreduce([1.0, "one"][rank]),
        "traced": lambda: ix.jit(distributed.allreduce)(X),
        "mean": lambda: gradient(everything, reduce="mean"),
        "alone": lambda: gradient(slice(None), comm=MPI.COMM_SELF),
        "tree": lambda: distributed.allreduce(tree),
    }
    outcomes = {}
    for name, scenario in scenarios.items():
        try:
            outcomes[name] = scenario()
        except Exception as failure:
            outcomes[name] = type(failure).__name__, str(failure), getattr(failure, "__notes__", [])
    Path(sys.argv[1], f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main()
