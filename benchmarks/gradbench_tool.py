"""Indicial as a tool of GradBench: a JSON message a line on standard input, and a response each.

github.com/gradbench/gradbench defines the protocol, and docs/gradbench.md says how to run it.
"""

import json
import sys
import time
import traceback

from gradbench_evals import MODULES

import indicial as ix


def look_up(table, name, kind):
    if name not in table:
        raise LookupError(f"There is no {kind} {name!r}. There are: {', '.join(table)}.")
    return table[name]


def timed(name, call):
    start = time.perf_counter_ns()
    result = call()
    return result, {"name": name, "nanoseconds": time.perf_counter_ns() - start}


def evaluate(message):
    read, functions = look_up(MODULES, message["module"], "module")
    compute, write = look_up(functions, message["function"], "function")
    given = message["input"]
    limits = given if isinstance(given, dict) else {}  # The input of `hello` is a bare number.
    runs, nanoseconds = max(limits.get("min_runs", 1), 1), limits.get("min_seconds", 0) * 1e9

    arguments = read(given)
    names, values = tuple(arguments), tuple(arguments.values())
    compiled = ix.jit(lambda *values: compute(**dict(zip(names, values))))
    call = lambda: compiled(*values)
    timings = [timed("compile", call)[1]]
    while runs > 0 or nanoseconds > 0:
        result, timing = timed("evaluate", call)
        timings.append(timing)
        runs, nanoseconds = runs - 1, nanoseconds - timing["nanoseconds"]
    return {"success": True, "output": write(result), "timings": timings}


def answer(message):
    match message["kind"]:
        case "start":
            config = {"version": ix.__version__, "threads": ix.get_num_threads()}
            return {"tool": "indicial", "config": config}
        case "define":
            look_up(MODULES, message["module"], "module")
            return {"success": True}
        case "evaluate":
            return evaluate(message)
    return {}


def respond(message):
    """One line of JSON. A failure is reported to the eval, which may go on to its next input."""
    header = {"id": message["id"]}
    try:
        return json.dumps(header | answer(message), allow_nan=False, default=lambda a: a.tolist())
    except Exception:
        return json.dumps(header | {"success": False, "error": traceback.format_exc()})


def main():
    for number, line in enumerate(sys.stdin, 1):
        if line.isspace():
            continue
        try:
            response = respond(json.loads(line))
        except (ValueError, TypeError, KeyError):
            sys.exit(f'error: line {number} is not a JSON object with an "id"')
        print(response, flush=True)


if __name__ == "__main__":
    main()
