"""Measures everything in docs/performance.md, and rewrites that page's tables and its chart.

    make bench
    python benchmarks/report.py numba loops    # Only these tables.

All of them take about half an hour, and need an idle machine. NPBench's is measured too
if NPBENCH names a checkout of that suite, which takes a quarter of an hour.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import candidate
import jax
import matplotlib.pyplot as plt
import numpy as np
import spellings

import indicial as ix
from indicial.backends.cpu.runtime import host

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
SIZES = ("large", "small")
FIRST_CALL = """
import sys, time
sys.path[:0] = sys.argv[1:3]
import candidate, problems
inputs = problems.inputs(sys.argv[3], "large")
start = time.perf_counter()
candidate.prepare(sys.argv[3], inputs)()
print(time.perf_counter() - start)
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nThis failed: {' '.join(command)}")
    return done.stdout.strip()


def yardstick(module, size, *options):
    print(f"The yardstick: {module}, {size}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "results.json")
        options = "--candidate", HERE / module, "--size", size, "--json", file, *options
        python(HERE / "yardstick" / "run.py", *options, INDICIAL_CACHE="0")
        return json.loads(file.read_text())["results"]


def warm_first_call(name):
    """In a new process, after another has filled the disk cache."""
    with tempfile.TemporaryDirectory() as cache:
        arguments = "-c", FIRST_CALL, HERE, HERE / "yardstick", name
        times = [python(*arguments, INDICIAL_CACHE="1", INDICIAL_CACHE_DIR=cache) for _ in range(2)]
    return float(times[1])


def seconds(call, number=1):
    call()
    return median(timeit.repeat(call, number=number, repeat=7)) / number


def tiny_calls():
    f, x = lambda x: 2 * x + 1, np.ones(3, np.float32)
    ours, theirs = ix.jit(f), jax.jit(f)
    return seconds(lambda: ours(x), 20_000), seconds(lambda: np.asarray(theirs(x)), 20_000)


def scaled_inputs(name, scale):
    """Inputs like the yardstick's large ones but `scale` times as big, and the work they take."""
    rng = np.random.default_rng(0)
    if name == "nbody":
        return {"x": rng.uniform(0, 20, (4096 * scale, 3))}, scale**2
    if name in ("lse", "2 * x"):
        return {"x": rng.random(1_280_000 * scale)}, scale
    if name == "heat":
        kappa, u0, target = rng.uniform(0.02, 0.2, (3, 256 * scale, 256))
        return {"kappa": kappa, "u0": u0, "target": target, "steps": 100}, scale
    starts = np.repeat(np.arange(512 * 512 * scale - 513, dtype=np.int32), 3)
    edges = np.stack([starts, starts + np.resize(np.int32([1, 512, 513]), len(starts))], axis=1)
    x, (rest, stiffness) = rng.random((512 * 512 * scale, 3)), rng.random((2, len(edges)))
    return {"x": x, "edges": edges, "rest": rest, "stiffness": stiffness}, scale


def scaling_row(name):
    figures = []
    for scale in (1, 10):
        inputs, work = scaled_inputs(name, scale)
        workload = (lambda x: 2 * x) if name == "2 * x" else getattr(candidate, name)
        f = lambda *values: workload(**dict(zip(inputs, values)))
        peak = ix.explain(f, *inputs.values()).peak_bytes
        figures.append((seconds(partial(ix.jit(f), *inputs.values())), peak))
    (time, peak), (later, larger) = figures
    growth = f"{later / time:.1f}", f"{larger / 1e6:.1f}", f"{larger / peak:.1f}"
    return [name, work, milliseconds(later), *growth]


def milliseconds(time):
    return "–" if time is None else np.format_float_positional(1e3 * time, 3, False, False, "-")


def table(header, rows, texts=1):
    rule = ["---"] * texts + ["---:"] * (len(header) - texts)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, rule, *rows))


def times(result):
    each = (milliseconds(result["seconds"].get(label)) for label in ("candidate", "jax", "torch"))
    return [*each, f"{result['ratio']:.2f}"]


def machine():
    model, cpuinfo = platform.processor(), Path("/proc/cpuinfo")
    if cpuinfo.exists() and (found := re.search(r"model name\s*: (.*)", cpuinfo.read_text())):
        model = found[1]
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch", "llvmlite"))
    return (
        f"Measured on {ix.get_num_threads()} cores of an {model} (`{host().cpu}`, with "
        f"{8 * host().vector_bytes}-bit vectors), under {platform.system()} and Python "
        f"{platform.python_version()}, with {versions}."
    )


def draw(results):
    names = sorted(results["large"], key=lambda name: results["large"][name]["ratio"])
    figure, axes = plt.subplots(figsize=(7, 5), layout="constrained")
    for size, shift in zip(SIZES, (0.2, -0.2)):
        ratios = np.array([results[size][name]["ratio"] for name in names])
        axes.barh(np.arange(len(names)) + shift, ratios - 1, 0.38, left=1, label=size)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("Times as fast as the faster of JAX and PyTorch")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="lower right", title="Size")
    figure.savefig(DOCS / "performance.png", dpi=100)


def against_numba():
    rows = []
    for programs in (HERE.parent / "tests/acceptance/plain_programs.py", HERE / "more_programs.py"):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "results.json")
            python(HERE / "yardstick" / "plain.py", programs, "--json", file, INDICIAL_CACHE="0")
            found = json.loads(file.read_text())
        for name, row in (*found["results"].items(), ("**Geometric mean**", found["means"])):
            spent = (milliseconds(row.get(label)) for label in ("numba", "ours", "gradient"))
            ratios = (f"{row[label]:.2f}" for label in ("speed-up", "cost", "first call"))
            rows.append([name, *spent, *ratios])
    header = [
        "Program",
        "Numba",
        "Indicial",
        "Gradient",
        "Speed-up",
        "Gradient's cost",
        "First call",
    ]
    return f"With Numba {version('numba')}:\n\n{table(header, rows)}"


def against_jax_and_pytorch():
    results = {size: yardstick("candidate.py", size) for size in SIZES}
    others = yardstick("spellings.py", "large", "--only", ",".join(spellings.WORKLOADS))
    draw(results)
    print("First calls and scaling", flush=True)
    large = results["large"]
    cold = {name: result["first_call_seconds"] for name, result in large.items()}
    warm = {name: warm_first_call(name) for name in large}
    ours, theirs = tiny_calls()
    worst = min((r["ratio"], name, size) for size in SIZES for name, r in results[size].items())
    summary = {
        **{
            f"The 16 workloads, {size}": geometric_mean(r["ratio"] for r in results[size].values())
            for size in SIZES
        },
        f"The worst of them: {worst[1]}, {worst[2]}": worst[0],
        "First call, against JAX": geometric_mean(c["jax"] / c["candidate"] for c in cold.values()),
        "First call with the disk cache warm, against JAX": geometric_mean(
            cold[name]["jax"] / warm[name] for name in warm
        ),
        f"A tiny call, NumPy in and out: {1e6 * ours:.2f} µs, against JAX": theirs / ours,
    }
    timed = ["Indicial", "JAX", "PyTorch", "Ratio"]
    return {
        "machine": machine(),
        "summary": table(
            ["Measure", "Times as fast"], [(k, f"{v:.2f}") for k, v in summary.items()]
        ),
        "workloads": table(
            ["Workload", "Large: Indicial", *timed[1:], "Small: Indicial", *timed[1:]],
            [[name, *times(large[name]), *times(results["small"][name])] for name in large],
        ),
        "first calls": table(
            ["Workload", "Cold", "Warm", "JAX"],
            [[k, *map(milliseconds, (c["candidate"], warm[k], c["jax"]))] for k, c in cold.items()],
        ),
        "spellings": table(
            ["Workload", "Spelt with", *timed],
            [[name, f.__doc__, *times(others[name])] for name, f in spellings.WORKLOADS.items()],
            texts=2,
        ),
        "scaling": table(
            ["Workload", "Work grows", "Time, ms", "Time grows", "Memory, MB", "Memory grows"],
            list(map(scaling_row, ("nbody", "mesh", "heat", "lse", "2 * x"))),
        ),
    }


def printed(script, *arguments):
    return f"```text\n{python(HERE / script, *arguments)}\n```"


# Each measures the tables that follow the page's comments of these names.
MEASURES = {
    "yardstick": against_jax_and_pytorch,
    "numba": lambda: {"numba": against_numba()},
    "fields": lambda: {"fields": python(HERE / "fields.py", INDICIAL_CACHE="0")},
    "products": lambda: {"products": python(HERE / "products.py")},
    "factorisations": lambda: {"factorisations": python(HERE / "factorisations.py")},
    "budget": lambda: {"budget": python(HERE / "budget.py")},
    "busy": lambda: {"busy": python(HERE / "busy.py")},
    "loops": lambda: {"loops": python(HERE / "loops.py")},
    "lengths": lambda: {"lengths": python(HERE / "lengths.py")},
    "growth": lambda: {"growth": python(HERE / "growth.py")},
    "scientific": lambda: {"scientific": python(HERE / "scientific.py")},
    "scipy": lambda: {"scipy": python(HERE / "plain_scipy.py")},
    "selection": lambda: {"selection": printed("selection.py")},
}
if "NPBENCH" in os.environ:
    MEASURES["npbench"] = lambda: {"npbench": printed("npbench.py", os.environ["NPBENCH"])}


def main():
    page = DOCS / "performance.md"
    for measure in sys.argv[1:] or MEASURES:
        for name, content in MEASURES[measure]().items():
            before, start, rest = page.read_text(encoding="utf-8").partition(f"<!-- {name} -->")
            text = f"{before}{start}\n\n{content}\n\n{rest[rest.index('<!-- end -->') :]}"
            page.write_text(text, encoding="utf-8")
            print(f"\n{content}", flush=True)


if __name__ == "__main__":
    main()
