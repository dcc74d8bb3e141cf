"""Memory for scratch arenas and tapes, kept between calls so that they touch no fresh pages.

A workspace is a list of blocks: the arena, then the tapes. A call takes one from a small table by
atomic exchange, and puts it back when it ends.

`ix_tape(frame, slot, bytes)` makes a tape at least that long, keeps its contents and returns its
address. If it can't, it fails the call and returns null. Threads may use different slots at once.
"""

import mmap

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime import frame as frames
from indicial.backends.cpu.runtime.machine import usable_bytes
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
    variable,
)

RETAINED_BYTES = 512 << 20
ARENA_ALIGNMENT = 64

# An overcommitting system would grant more, and then kill the process that used it.
MAX_BYTES = usable_bytes()
MAX_BYTES_VARIABLE = "ix_max_bytes"

_TABLE_SLOTS = 8
_HUGE_PAGES_FROM_BYTES = 4 << 20

# A workspace, and the blocks that follow it.
_BLOCK_COUNT = Field(0)
_TOTAL_BYTES = Field(8)
_ADDRESS = Field(0, "ptr")
_CAPACITY = Field(8)
_HEADER_BYTES = _BLOCK_BYTES = 16


def write(module: Module) -> None:
    with define(module, "ptr", "ix_tape", "ptr", "i64", "i64") as f:
        frame, slot, size = f.arguments
        f.give(f.invoke("ptr", "grow_block", frame, f.compute("add", slot, 1), size))
    with define(module, "ptr", "grow_block", "ptr", "i64", "i64") as f:
        _grow_block(f, *f.arguments)
    with define(module, "i1", "open_workspace", "ptr", "i64", "i64") as f:
        _open_workspace(f, *f.arguments)
    with define(module, "void", "close_workspace", "ptr") as f:
        _close_workspace(f, *f.arguments)
    with define(module, "ptr", "take_workspace") as f:
        _take_workspace(f)
    with define(module, "void", "free_workspace", "ptr") as f:
        _free_workspace(f, *f.arguments)


def open_workspace(f: Routine, frame: str, scratch_bytes: str, tapes: str) -> str:
    """Gives the frame its arena and tapes, or else fails the call. Tells whether it succeeded."""
    return f.invoke("i1", "open_workspace", frame, scratch_bytes, tapes)


def close_workspace(f: Routine, frame: str) -> None:
    f.invoke("void", "close_workspace", f.load(frame, frames.WORKSPACE))


def _block(f: Routine, workspace: str, index: Value) -> str:
    return f.at(f.at(workspace, _HEADER_BYTES), index, _BLOCK_BYTES)


def _table_slot(f: Routine, index: str) -> str:
    return f.at(variable(f.module, "workspaces", _TABLE_SLOTS), index, WORD)


def _grow_block(f: Routine, frame: str, index: str, size: str) -> None:
    workspace = f.load(frame, frames.WORKSPACE)
    block = _block(f, workspace, index)
    old, capacity = f.load(block, _ADDRESS), f.load(block, _CAPACITY)
    size = f.choose(f.test(size, "eq", 0), 1, size)  # Null would mean failure.
    f.give_if(f.test(size, "ule", capacity), old)
    limit = f.load(variable(f.module, MAX_BYTES_VARIABLE, exported=True))
    with f.provided(f.test(size, "ule", limit)):
        new = f.invoke("ptr", "realloc", old, size)
        with f.provided(f.test(new, "ne", NULL)):
            f.store(block, _ADDRESS, new)
            f.store(block, _CAPACITY, size)
            f.update("add", workspace, _TOTAL_BYTES, f.compute("sub", size, capacity))
            _ask_for_huge_pages(f, new, size)
            f.give(new)
    f.invoke("void", "ix_fail", frame, frames.OUT_OF_MEMORY, size)
    f.give(NULL)


def _ask_for_huge_pages(f: Routine, address: str, size: str) -> None:
    """As NumPy does for its arrays: large blocks then take far fewer faults and TLB misses."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    with f.provided(f.test(size, "uge", _HUGE_PAGES_FROM_BYTES)):
        into_page = f.compute("and", f.convert("ptrtoint", address, "i64"), mmap.PAGESIZE - 1)
        page = f.at(address, f.compute("sub", 0, into_page))
        length = f.compute("add", size, into_page)
        f.invoke("i32", "madvise", page, length, f"i32 {mmap.MADV_HUGEPAGE}")


def _open_workspace(f: Routine, frame: str, scratch_bytes: str, tapes: str) -> None:
    f.give_if(f.test(f.compute("or", scratch_bytes, tapes), "eq", 0), TRUE)
    blocks = f.compute("add", tapes, 1)
    kept = f.invoke("ptr", "take_workspace")
    f.store(frame, frames.WORKSPACE, kept)
    with f.provided(f.test(kept, "ne", NULL)):
        too_few = f.test(f.load(kept, _BLOCK_COUNT), "ult", blocks)
        with f.provided(too_few):
            f.invoke("void", "free_workspace", kept)
            f.store(frame, frames.WORKSPACE, NULL)
    with f.provided(f.test(f.load(frame, frames.WORKSPACE), "eq", NULL)):
        size = f.compute("add", f.compute("mul", blocks, _BLOCK_BYTES), _HEADER_BYTES)
        fresh = f.invoke("ptr", "calloc", 1, size)
        with f.provided(f.test(fresh, "eq", NULL)):
            f.invoke("void", "ix_fail", frame, frames.OUT_OF_MEMORY, size)
            f.give(FALSE)
        f.store(fresh, _BLOCK_COUNT, blocks)
        f.store(frame, frames.WORKSPACE, fresh)

    padded = f.compute("add", scratch_bytes, ARENA_ALIGNMENT)
    arena = f.invoke("ptr", "grow_block", frame, 0, padded)
    negated = f.compute("sub", 0, f.convert("ptrtoint", arena, "i64"))
    f.store(frame, frames.SCRATCH, f.at(arena, f.compute("and", negated, ARENA_ALIGNMENT - 1)))
    f.give(f.test(arena, "ne", NULL))


def _take_workspace(f: Routine) -> None:
    with f.each(0, _TABLE_SLOTS) as index:
        workspace = f.update("xchg", _table_slot(f, index), POINTER, NULL)
        with f.provided(f.test(workspace, "ne", NULL)):
            size = f.load(workspace, _TOTAL_BYTES)
            f.update("sub", variable(f.module, "retained"), INTEGER, size)
            f.give(workspace)
    f.give(NULL)


def _close_workspace(f: Routine, workspace: str) -> None:
    f.give_if(f.test(workspace, "eq", NULL))
    retained, size = variable(f.module, "retained"), f.load(workspace, _TOTAL_BYTES)
    with f.provided(f.test(size, "ule", RETAINED_BYTES)):
        total = f.compute("add", f.update("add", retained, INTEGER, size), size)
        # The newest workspace is the likeliest to be needed again, so the others make way.
        with f.provided(f.test(total, "ugt", RETAINED_BYTES)), f.each(0, _TABLE_SLOTS):
            f.invoke("void", "free_workspace", f.invoke("ptr", "take_workspace"))
        with f.each(0, _TABLE_SLOTS) as index:
            f.give_if(f.replace(_table_slot(f, index), POINTER, NULL, workspace))
        f.update("sub", retained, INTEGER, size)
    f.invoke("void", "free_workspace", workspace)


def _free_workspace(f: Routine, workspace: str) -> None:
    f.give_if(f.test(workspace, "eq", NULL))
    with f.each(0, f.load(workspace, _BLOCK_COUNT)) as index:
        f.invoke("void", "free", f.load(_block(f, workspace, index), _ADDRESS))
    f.invoke("void", "free", workspace)
