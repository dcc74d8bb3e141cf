"""`ix_call`, the one native function behind every compiled builtin.

It is a CPython fastcall method whose `self` is a tuple. The first item is a `bytes` table that
describes the call: a header, then a record for each parameter, result and constant, then shapes.
The other items keep alive the objects whose addresses are in the table.
"""

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime import blocks, pool
from indicial.backends.cpu.runtime import frame as frames
from indicial.backends.cpu.runtime.routine import (
    FALSE,
    INTEGER,
    NULL,
    POINTER,
    TRUE,
    WORD,
    Field,
    Routine,
    Value,
    define,
)

# The table's header.
MAIN = Field(0, "ptr")  # If it is null, the call only tells that its arguments suit.
PARAMETERS = Field(8)
FIRST_CONSTANT = Field(16)  # Records are numbered: parameters, then results, then constants.
RECORDS = Field(24)
SCRATCH_BYTES = Field(32)
TAPES = Field(40)
THREADS = Field(48)
RELEASES_GIL = Field(56)
MAKE_ERROR = Field(64, "ptr")  # Takes a status and a detail, and returns an exception.
DECLINED = Field(72, "ptr")  # What to return if the arguments don't suit.
ANSWER = Field(80, "ptr")  # See `callback`.
CAREFUL = Field(88, "ptr")  # Takes the same arguments, once `main` has been doubted.
IS_DOUBTED = Field(96)  # The one word that changes.
HEADER_BYTES = 104

# A record.
KIND = Field(0)
OBJECT = Field(8, "ptr")  # An array's dtype, a static value, or a constant's data.
TYPE = Field(16, "ptr")  # The exact type of an array, or of a static value that may be just equal.
SCALAR_TYPE = Field(24, "ptr")  # Exact types whose value is stored right after the object header.
OTHER_SCALAR_TYPE = Field(32, "ptr")
FLAGS = Field(40)  # The array flags that must be set.
RANK = Field(48)
SHAPE_OFFSET = Field(56)  # From the start of the table.
BYTES = Field(64)
BUFFER = Field(72)  # Where its pointer goes. Static parameters share a spare place at the end.
ANY_ROWS = Field(80)  # 1 if the first axis may have any length. Then `BYTES` are those of a row.
RECORD_BYTES = 88

ARRAY, SCALAR, STATIC = range(3)
SCALAR_BYTES = 2 * WORD  # Room for the widest.

# From CPython's object.h and NumPy's ndarraytypes.h.
C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
_HEAD = object.__basicsize__
OBJECT_TYPE = Field(_HEAD - WORD, "ptr")
ARRAY_DATA = Field(_HEAD, "ptr")
_ARRAY_RANK = Field(_HEAD + 8, "i32")
_ARRAY_SHAPE = Field(_HEAD + 16, "ptr")
_ARRAY_DTYPE = Field(_HEAD + 40, "ptr")
_ARRAY_FLAGS = Field(_HEAD + 48, "i32")
_PY_EQ = "i32 2"

# Places in NumPy's table of C functions, from __multiarray_api.h.
NUMPY_FUNCTIONS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182}


def write(module: Module) -> None:
    with define(module, "ptr", "ix_call", "ptr", "ptr", "i64") as f:
        _call(f, *f.arguments)
    with define(module, "i1", "accept", "ptr", "ptr", "ptr", "ptr") as f:
        _accept(f, *f.arguments)
    with define(module, "ptr", "produce", "ptr", "ptr", "i64", "i64") as f:
        _produce_results(f, *f.arguments)
    with define(module, "i1", "run", "ptr", "ptr") as f:
        _run(f, *f.arguments)


def _record(f: Routine, table: str, index: Value) -> str:
    return f.at(f.at(table, HEADER_BYTES), index, RECORD_BYTES)


def _place(f: Routine, buffers: str, record: str) -> str:
    return f.at(buffers, f.load(record, BUFFER), WORD)


def table_of(f: Routine, owner: str) -> str:
    return f.invoke("ptr", "PyBytes_AsString", f.invoke("ptr", "PyTuple_GetItem", owner, 0))


def _call(f: Routine, owner: str, arguments: str, count: str) -> None:
    table = table_of(f, owner)
    first_constant, records = f.load(table, FIRST_CONSTANT), f.load(table, RECORDS)
    buffers = f.local_words(records)

    def decline_if(condition: str) -> None:
        with f.provided(condition):
            declined = f.load(table, DECLINED)
            f.invoke("void", "Py_IncRef", declined)
            f.give(declined)

    decline_if(f.test(count, "ne", f.load(table, PARAMETERS)))
    with f.each(0, count) as index:
        record, argument = _record(f, table, index), f.load(f.at(arguments, index, WORD), POINTER)
        accepted = f.invoke("i1", "accept", table, record, argument, _place(f, buffers, record))
        decline_if(f.test(accepted, "eq", FALSE))
    with f.provided(f.test(f.load(table, MAIN), "eq", NULL)):
        f.give(f.invoke("ptr", "PyBool_FromLong", 1))
    _forward_if_doubted(f, table, arguments, count)
    with f.each(0, count) as index:
        record = _record(f, table, index)
        written = f.test(f.compute("and", f.load(record, FLAGS), WRITEABLE), "ne", 0)
        with f.provided(written), f.each(0, count) as other:
            overlaps = _overlap(f, [_span(f, table, arguments, buffers, k) for k in (index, other)])
            decline_if(f.compute("and", overlaps, f.test(other, "ne", index)))
    with f.each(first_constant, records) as index:
        record = _record(f, table, index)
        f.store(_place(f, buffers, record), POINTER, f.load(record, OBJECT))
    results = f.invoke(
        "ptr", "produce", table, buffers, count, f.compute("sub", first_constant, count)
    )
    with f.provided(f.test(results, "eq", NULL)):
        f.give_if(f.test(f.invoke("ptr", "PyErr_Occurred"), "ne", NULL), NULL)
        _forward_if_doubted(f, table, arguments, count)
    f.give(results)


def _forward_if_doubted(f: Routine, table: str, arguments: str, count: str) -> None:
    with f.provided(f.test(f.load(table, IS_DOUBTED), "ne", 0)):
        careful = f.load(table, CAREFUL)
        f.give(f.invoke("ptr", "PyObject_Vectorcall", careful, arguments, count, NULL))


def _accept(f: Routine, table: str, record: str, argument: str, place: str) -> None:
    """Tells whether the argument suits its parameter, and stores its data pointer in `place`."""
    type_, expected = f.load(argument, OBJECT_TYPE), f.load(record, OBJECT)
    has_type = f.test(type_, "eq", f.load(record, TYPE))
    with f.provided(f.test(f.load(record, KIND), "eq", STATIC)):
        f.store(place, POINTER, NULL)
        f.give_if(f.test(argument, "eq", expected), TRUE)
        f.give_if(f.test(has_type, "eq", FALSE), FALSE)
        equal = f.invoke("i32", "PyObject_RichCompareBool", argument, expected, _PY_EQ)
        f.give(f.test(equal, "eq", "i32 1"))
    with f.provided(f.test(has_type, "eq", FALSE)):
        f.store(place, POINTER, f.at(argument, _HEAD))
        first, second = (f.load(record, field) for field in (SCALAR_TYPE, OTHER_SCALAR_TYPE))
        f.give(f.compute("or", f.test(type_, "eq", first), f.test(type_, "eq", second)))

    flags, needed = f.convert("zext", f.load(argument, _ARRAY_FLAGS), "i64"), f.load(record, FLAGS)
    f.give_if(f.test(f.compute("and", flags, needed), "ne", needed), FALSE)
    rank = f.load(record, RANK)
    f.give_if(f.test(f.convert("sext", f.load(argument, _ARRAY_RANK), "i64"), "ne", rank), FALSE)
    shape, sizes = f.load(argument, _ARRAY_SHAPE), f.at(table, f.load(record, SHAPE_OFFSET))
    with f.each(f.load(record, ANY_ROWS), rank) as axis:
        size = f.load(f.at(shape, axis, WORD))
        f.give_if(f.test(size, "ne", f.load(f.at(sizes, axis, WORD))), FALSE)
    f.store(place, POINTER, f.load(argument, ARRAY_DATA))
    dtype = f.load(argument, _ARRAY_DTYPE)
    f.give_if(f.test(dtype, "eq", expected), TRUE)
    f.give(f.test(f.invoke("i8", "PyArray_EquivTypes", dtype, expected), "ne", "i8 0"))


def _span(f: Routine, table: str, arguments: str, buffers: str, index: str) -> tuple[str, str]:
    """Where an accepted argument's memory starts and ends."""
    record, rows = _record(f, table, index), f.local()
    f.store(rows, INTEGER, 1)
    with f.provided(f.test(f.load(record, ANY_ROWS), "ne", 0)):
        argument = f.load(f.at(arguments, index, WORD), POINTER)
        f.store(rows, INTEGER, f.load(f.load(argument, _ARRAY_SHAPE)))
    start = f.load(_place(f, buffers, record), INTEGER)
    return start, f.compute("add", start, f.compute("mul", f.load(rows), f.load(record, BYTES)))


def _overlap(f: Routine, spans: list[tuple[str, str]]) -> str:
    starts, ends = zip(*spans, strict=True)
    later_start = f.invoke("i64", "llvm.umax.i64", *starts)
    return f.test(later_start, "ult", f.invoke("i64", "llvm.umin.i64", *ends))


def _produce_results(f: Routine, table: str, buffers: str, first: str, count: str) -> None:
    scalars = f.local_words(f.compute("mul", count, SCALAR_BYTES // WORD))
    results = f.invoke("ptr", "PyTuple_New", count)
    f.give_if(f.test(results, "eq", NULL), NULL)

    def abandon_if(condition: str) -> None:
        with f.provided(condition):
            f.invoke("void", "Py_DecRef", results)
            f.give(NULL)

    def hand_over(index: str, result: str) -> None:
        abandon_if(f.test(result, "eq", NULL))
        f.invoke("i32", "PyTuple_SetItem", results, index, result)

    with f.each(0, count) as index:
        record = _record(f, table, f.compute("add", first, index))
        place = _place(f, buffers, record)
        f.store(place, POINTER, f.at(scalars, index, SCALAR_BYTES))
        with f.provided(f.test(f.load(record, KIND), "eq", ARRAY)):
            array = _new_array(f, table, record)
            hand_over(index, array)
            f.store(place, POINTER, f.load(array, ARRAY_DATA))
    abandon_if(f.test(f.invoke("i1", "run", table, buffers), "eq", FALSE))
    with f.each(0, count) as index:
        record = _record(f, table, f.compute("add", first, index))
        with f.provided(f.test(f.load(record, KIND), "eq", SCALAR)):
            value, dtype = f.at(scalars, index, SCALAR_BYTES), f.load(record, OBJECT)
            hand_over(index, f.invoke("ptr", "PyArray_Scalar", value, dtype, NULL))
    f.give(results)


def _new_array(f: Routine, table: str, record: str) -> str:
    type_, dtype = f.load(record, TYPE), f.load(record, OBJECT)
    rank = f.convert("trunc", f.load(record, RANK), "i32")
    shape = f.at(table, f.load(record, SHAPE_OFFSET))
    f.invoke("void", "Py_IncRef", dtype)  # NumPy takes this reference, even when it fails.
    defaults = NULL, NULL, "i32 0", NULL
    return f.invoke("ptr", "PyArray_NewFromDescr", type_, dtype, rank, shape, *defaults)


def _run(f: Routine, table: str, buffers: str) -> None:
    """Runs `main`. Tells whether it succeeded, and otherwise raises or marks it doubted."""
    frame = frames.new(f, f.load(table, THREADS))
    f.store(frame, frames.ANSWER, f.load(table, ANSWER))
    f.store(frame, frames.CALLER, f.invoke("i64", "pthread_self"))
    opened = blocks.open_workspace(f, frame, f.load(table, SCRATCH_BYTES), f.load(table, TAPES))
    with f.provided(opened):
        outer_frame = pool.current_frame(f)  # A signal handler may make a call within a call.
        pool.set_current_frame(f, frame)
        releases_gil = f.test(f.load(table, RELEASES_GIL), "ne", 0)
        with f.provided(releases_gil):
            f.store(frame, frames.THREAD_STATE, f.invoke("ptr", "PyEval_SaveThread"))
        f.invoke_pointer(f.load(table, MAIN), frame, buffers)
        with f.provided(releases_gil):
            f.invoke("void", "PyEval_RestoreThread", f.load(frame, frames.THREAD_STATE))
        pool.set_current_frame(f, outer_frame)
    blocks.close_workspace(f, frame)

    status = f.load(frame, frames.STATUS)
    f.give_if(f.test(status, "eq", 0), TRUE)
    with f.provided(f.test(status, "eq", frames.DOUBTED)):
        f.store(table, IS_DOUBTED, 1)
        f.give(FALSE)
    with f.provided(f.test(status, "ne", frames.INTERRUPTED)):
        _raise(f, f.load(table, MAKE_ERROR), status, f.load(frame, frames.DETAIL))
    f.give(FALSE)


def _raise(f: Routine, make_error: str, status: str, detail: str) -> None:
    name, signature = "PyObject_CallFunction", "(ptr, ptr, ...)"
    f.module.require(name, lambda: f"declare ptr @{name}{signature}")
    f.module.require("two_integers", lambda: r'@two_integers = private constant [3 x i8] c"LL\00"')
    arguments = f"{make_error}, ptr @two_integers, {status}, {detail}"
    error = "ptr " + f.let(f"call ptr {signature} @{name}({arguments})")
    with f.provided(f.test(error, "ne", NULL)):
        f.invoke("void", "PyErr_SetObject", f.load(error, OBJECT_TYPE), error)
        f.invoke("void", "Py_DecRef", error)
