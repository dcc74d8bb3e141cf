"""The pipelines, and a runner that shares their common beginnings."""

import os
from typing import TypeAlias

from indicial.backends.cuda.compiler import first_unsupported
from indicial.ir.types import NDArray
from indicial.testing import stages as s
from indicial.testing.rewrites import interpreted_steps
from indicial.testing.stages import Form, Stage
from indicial.testing.subject import Port, Subject

Pipeline: TypeAlias = tuple[Stage, ...]

SLOWEST_IN_PYTHON = 3000  # Past this many steps, a `build` that is left as a loop is compiled.


def pipelines(subject: Subject) -> list[Pipeline]:
    """The first to compute a quantity is the reference for it, so the plainest ones lead."""
    bulk, looped = (s.TRACE, s.VECTORISE), (s.TRACE, s.AS_LOOPS)
    optimised = (*bulk, s.SIMPLIFY, s.VJP, s.SIMPLIFY)
    is_small = interpreted_steps(subject.program.region) <= SLOWEST_IN_PYTHON
    plain = (s.TRACE,) if is_small else bulk
    duals = (*plain, s.IN_PYTHON)
    on_gpu = os.environ.get("INDICIAL_TEST_GPU") == "1"
    on_gpu = on_gpu and first_unsupported(subject.program.region) is None
    return [
        (*plain, s.INTERPRET),
        (s.EAGER,),
        # Gradients.
        (*duals, s.VJP, s.EAGER),
        (*bulk, s.IN_PYTHON, s.GRAD, s.EAGER),
        (*bulk, s.SHARE_NONE, s.IN_PYTHON, s.GRAD, s.EAGER),
        (s.VJP, s.EAGER),
        (s.PROGRAM, s.GRAD, s.EAGER),
        (s.JITTED, s.GRAD, s.INTERPRET),
        (*looped, s.GRAD, s.INTERPRET if is_small else s.FUSED),
        (*looped, s.SIMPLIFY, s.GRAD, s.SIMPLIFY, s.FUSED),
        (s.TRACE, s.SIMPLIFY, s.GRAD, s.INTERPRET),
        (*bulk, s.GRAD, s.INTERPRET),
        (*bulk, s.VJP, s.INTERPRET),
        (*bulk, s.SIMPLIFY, s.VJP, s.INTERPRET),
        (*bulk, s.GRAD, s.SIMPLIFY, s.INTERPRET),
        (*bulk, s.SHARE_ALL, s.GRAD, s.INTERPRET),
        (*bulk, s.GRAD, s.BATCH, s.INTERPRET),
        (s.TRACE, s.BATCH, s.GRAD, s.SIMPLIFY, s.INTERPRET),
        (*optimised, s.INTERPRET),
        (*optimised, s.UNFUSED),
        (*optimised, s.FUSED),
        (*optimised, s.THREADED),
        (s.TRACE, s.IN_CHUNKS, s.SIMPLIFY, s.VJP, s.SIMPLIFY, s.THREADED),
        *[(*optimised, s.GPU), (*optimised, s.GPU_APART)] * on_gpu,
        (s.GRAD, s.JIT),
        # Forward mode.
        (*bulk, s.IN_PYTHON, s.JVP, s.EAGER),
        (*bulk, s.JVP, s.SIMPLIFY, s.INTERPRET),
        # Second derivatives.
        (*bulk, s.IN_PYTHON, s.VJP, s.VJP_AGAIN, s.EAGER),
        (*optimised, s.VJP_AGAIN, s.SIMPLIFY, s.INTERPRET),
        (*bulk, s.VJP, s.JVP_AGAIN, s.INTERPRET),
        (*optimised, s.JVP_AGAIN, s.SIMPLIFY, s.FUSED),
    ]


def name(pipeline: Pipeline) -> str:
    return " > ".join(stage.name for stage in pipeline)


class Runner:
    def __init__(self, subject: Subject) -> None:
        self._forms: dict[Pipeline, Form] = {(): Form.of(subject)}
        self._seen: dict[Pipeline, dict[Port, NDArray]] = {}

    def form(self, pipeline: Pipeline) -> Form:
        if pipeline not in self._forms:
            self._forms[pipeline] = pipeline[-1].apply(self.form(pipeline[:-1]))
        return self._forms[pipeline]

    def observe(self, pipeline: Pipeline) -> dict[Port, NDArray]:
        if pipeline not in self._seen:
            self._seen[pipeline] = self.form(pipeline).observe()
        return self._seen[pipeline]
