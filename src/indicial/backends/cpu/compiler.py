"""Compiles a program for this processor, or finds it in the disk cache."""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from indicial.backends import cache as disk_cache
from indicial.backends.collector import seldom_collected
from indicial.backends.cpu import runtime, units
from indicial.backends.cpu.callbacks import Site, answer
from indicial.backends.cpu.emit import emit
from indicial.backends.cpu.routines import address_of
from indicial.backends.cpu.runtime import ArrayParameter, Parameter, Result
from indicial.backends.cpu.shortcuts import with_shortcuts
from indicial.backends.cpu.unrolling import with_steps_together
from indicial.backends.cpu.writer import LlvmProgram
from indicial.backends.pipeline import Options, for_machine
from indicial.ir.core import Region, setting, state, this_run
from indicial.ir.types import NDArray
from indicial.primitives.callback import Function
from indicial.primitives.checks import Failure
from indicial.schedule import CpuTarget, Schedule, schedule
from indicial.schedule.loops import Call, Repeat
from indicial.transforms.callbacks import numbered
from indicial.transforms.log import Log
from indicial.transforms.prune import without_rules

RELEASES_GIL = 20_000  # Operations in a call that is long enough to let other threads run.


def with_threads(options: Options) -> Options:
    return options if options.threads else replace(options, threads=runtime.get_num_threads())


class _Emitted(NamedTuple):
    """All that a later process needs, to call the program without scheduling it."""

    sources: list[str]
    unoptimised: str
    symbols: list[str]
    failures: list[Failure]
    sites: list[Site]
    scratch_bytes: int
    tapes: int
    long_running: bool


class Compiled:
    """The region's last results are the final values of the `updated` inputs, written in place.

    The memory of each input k in `rows` ends after as many rows as the int64 input `rows[k]` says.
    Each stage is made when it is first needed.
    """

    def __init__(
        self,
        region: Region,
        options: Options,
        updated: Sequence[int] = (),
        log: Log | None = None,
        rows: Mapping[int, int] | None = None,
    ) -> None:
        self.given, self.functions = numbered(region)
        self.updated, self.log = tuple(updated), log
        self.rows = dict(rows or {})
        self.options, host = with_threads(options), runtime.host()
        own = CpuTarget(vector_bytes=host.vector_bytes, vector_registers=host.vector_registers)
        self.target = replace(
            options.applied_to(own),
            threads=self.options.threads or 1,
            is_optimistic=options.optimistic and not (self.updated or self.functions),
        )

    @cached_property
    def region(self) -> Region:
        return with_steps_together(with_shortcuts(for_machine(self.given, self.options, self.log)))

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.region, self.target, self.updated, self.rows, check=self.options.check)

    @cached_property
    def program(self) -> LlvmProgram:
        return emit(self.schedule.main, self.target)

    @property
    def source(self) -> str:
        return str(self.program.module)

    @seldom_collected()
    def _emitted(self) -> _Emitted:
        settings = self.updated, self.rows, self.options, self.target, state.tuning
        key = disk_cache.make_key(without_rules(self.given).key.hex(), repr(settings), _stamp())
        if (stored := disk_cache.get(key)) is not None:
            return _Emitted(*pickle.loads(stored))
        program, body = self.program, self.schedule.main.body
        is_open_ended = any(isinstance(item, Repeat | Call) for item in body.walk())
        emitted = _Emitted(
            *units.separate(program.module, self.target.threads),
            list(program.symbols),
            program.failures,
            program.sites,
            program.scratch_bytes,
            program.tape_slots,
            is_open_ended or body.work > RELEASES_GIL,
        )
        with suppress(pickle.PicklingError, AttributeError, TypeError):  # Of a user's exception.
            disk_cache.put(key, pickle.dumps(tuple(emitted)))
        return emitted

    def entry(
        self, parameters: Sequence[Parameter] | None = None, constants: Sequence[NDArray] = ()
    ) -> Callable[..., Any]:
        """A native function. The inputs are the dynamic `parameters`, and then `constants`."""
        emitted, results = self._emitted(), self.given.output_types
        if parameters is None:
            types = enumerate(self.given.input_types)
            parameters = [ArrayParameter(*type_, any_rows=k in self.rows) for k, type_ in types]
        failures = emitted.failures
        symbols = {name: address_of(name) for name in emitted.symbols}
        native = runtime.entry(
            runtime.Library(emitted.sources, symbols, emitted.unoptimised),
            parameters,
            constants,
            [Result(*type_) for type_ in results[: len(results) - len(self.updated)]],
            scratch_bytes=emitted.scratch_bytes,
            tapes=emitted.tapes,
            threads=self.target.threads,
            long_running=emitted.long_running,
            fail=lambda code, value: failures[code - 1].exception(value),
            answer=partial(answer, emitted.sites),
            careful=_careful(self.given, self.options, self.rows, parameters, constants),
        )
        return calling_back(native, self.functions)


def _careful(
    region: Region,
    options: Options,
    rows: Mapping[int, int],
    parameters: Sequence[Parameter],
    constants: Sequence[NDArray],
) -> Callable[..., Any]:
    """The entry that takes over from an optimistic one. It is compiled when it is first called."""
    tuning = state.tuning

    @cache
    def entry() -> Callable[..., Any]:
        with setting(staging=None, tuning=tuning):
            careful = Compiled(region, replace(options, optimistic=False), rows=rows)
            return careful.entry(parameters, constants)

    return lambda *args: entry()(*args)


def calling_back(entry: Callable[..., Any], functions: Sequence[Function]) -> Callable[..., Any]:
    """The entry of a `numbered` program, with the functions that its numbers stand for."""

    def run(*args: Any) -> Any:
        with setting(functions=functions, run=this_run()):
            return entry(*args)

    return run if functions else entry


@cache
def _stamp() -> str:
    """Tells apart builds of one version, such as a checkout before and after an edit."""
    return repr(list(_sources(str(Path(__file__).parents[2]))))


def _sources(folder: str) -> Iterator[tuple[int, int]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path)
