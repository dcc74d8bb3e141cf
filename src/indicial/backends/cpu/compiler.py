"""Compiles a program for this processor."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from indicial.backends.cpu import runtime
from indicial.backends.cpu.emit import emit
from indicial.backends.cpu.runtime import ArrayParameter, Parameter, Result
from indicial.backends.pipeline import Options, optimise
from indicial.ir.core import Region
from indicial.ir.types import NDArray
from indicial.schedule import Target, schedule
from indicial.schedule.loops import Call, Repeat
from indicial.transforms.log import Log

RELEASES_GIL = 20_000  # Operations in a call that is long enough to let other threads run.


class Compiled:
    """The region's last results are the final values of the `updated` inputs, written in place."""

    def __init__(
        self, region: Region, options: Options, updated: Sequence[int] = (), log: Log | None = None
    ) -> None:
        host, self.threads = runtime.host(), options.with_threads().threads or 1
        target = Target(
            host.vector_bytes,
            host.vector_registers,
            self.threads,
            options.parallel_work,
            options.fuse,
        )
        self.region = optimise(region, options, log)
        self.schedule = schedule(self.region, target, updated)
        self.program = emit(self.schedule.main, host.vector_bytes)

    @property
    def source(self) -> str:
        return str(self.program.module)

    @cached_property
    def library(self) -> runtime.Library:
        return runtime.Library(self.source, self.program.symbols)

    def entry(
        self, parameters: Sequence[Parameter] | None = None, constants: Sequence[NDArray] = ()
    ) -> Callable[..., Any]:
        """A native function. The inputs are the `parameters` that aren't static, then `constants`."""
        main, failures = self.schedule.main, self.program.failures
        if parameters is None:
            parameters = [ArrayParameter(*buffer.type) for buffer in main.operands]
        open_ended = any(isinstance(item, Repeat | Call) for item in main.body.walk())
        return runtime.entry(
            self.library,
            parameters,
            constants,
            [Result(*buffer.type) for buffer in main.results],
            scratch_bytes=self.program.scratch_bytes,
            tapes=self.program.tape_slots,
            threads=self.threads,
            long_running=open_ended or main.body.work > RELEASES_GIL,
            fail=lambda code, value: failures[code - 1].exception(value),
        )
