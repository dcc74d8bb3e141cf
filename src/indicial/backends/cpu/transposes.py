"""Accesses to neighbouring elements of a row, where each lane has a row of its own.

They are made a row at a time, and transposed in registers.
"""

from collections import defaultdict
from collections.abc import Sequence

from indicial.backends.cpu.assembly import Operand
from indicial.backends.cpu.memory import Memory
from indicial.backends.cpu.registers import Registers
from indicial.ir.types import BOOL
from indicial.schedule.loops import Access, Block, Item, Load, Store, touched

Run = tuple[Access, ...]  # To consecutive elements. Its length is a power of two.


def find_runs(block: Block, longest: int) -> dict[Item, Run]:
    """Each access that can be made together with others, at the first load or the last store."""
    rows: dict[object, dict[int, Access]] = defaultdict(dict)
    users = defaultdict(list)
    for item in block.items:
        for buffer in touched(item):
            users[buffer].append(item)
    for buffer, items in users.items():
        for item in items if len(items) > 1 and buffer.dtype != BOOL else ():
            if isinstance(item, Load | Store) and not item.guards:
                address = buffer.address(item.indices)
                rows[buffer, address.terms].setdefault(address.constant, item)
    found: dict[Item, Run] = {}
    for row in rows.values():
        offsets = sorted(row)
        if len(offsets) < 2 or not _commute(users[row[offsets[0]].buffer], len(row)):
            continue
        while offsets:
            count, first = longest, offsets[0]
            while offsets[:count] != list(range(first, first + count)):
                count //= 2
            run, offsets = tuple(row[k] for k in offsets[:count]), offsets[count:]
            found.update(dict.fromkeys(run, run) if count > 1 else {})
    return found


def _commute(items: Sequence[Item], in_row: int) -> bool:
    stores = [x for x in items if isinstance(x, Store) and not x.ordered]
    combiners = {store.combiner for store in stores}
    if len(stores) == len(items) and len(combiners) == 1:
        return None not in combiners or len(stores) == in_row
    return all(isinstance(item, Load) for item in items)


def suits(memory: Memory, run: Run) -> bool:
    buffer, (_, width, live) = run[0].buffer, memory.registers.lanes
    stride = memory.registers.stride(buffer.address(run[0].indices))
    return stride not in (0, 1, -1) and width == live and memory.places[buffer].lanes == 1


def load(memory: Memory, run: Run) -> list[Operand]:
    """The value of each load."""
    registers, dtype = memory.registers, run[0].buffer.dtype
    vectors = [memory.read(pointer, dtype, len(run)) for pointer in _pointers(memory, run)]
    while len(vectors) > len(run):
        vectors = _pairwise(registers, vectors, range(2 * vectors[0].lanes))
    for _ in range(len(run).bit_length() - 1):
        evens, odds = (range(start, 2 * registers.lanes.width, 2) for start in (0, 1))
        vectors = _pairwise(registers, vectors, evens) + _pairwise(registers, vectors, odds)
    return vectors


def store(memory: Memory, run: Run, values: Sequence[Operand], combiner: str | None) -> None:
    registers, count = memory.registers, len(run)
    width = registers.lanes.width
    vectors = [registers.splat(value, width) for value in values]
    zipped = [k // 2 + width * (k % 2) for k in range(2 * width)]
    for _ in range(count.bit_length() - 1):
        pairs = zip(vectors[: count // 2], vectors[count // 2 :], strict=True)
        halves = zipped[:width], zipped[width:]
        vectors = [registers.shuffle(a, half, b) for a, b in pairs for half in halves]
    for lane, pointer in enumerate(_pointers(memory, run)):
        k, start = divmod(lane * count, width)
        row = registers.shuffle(vectors[k], range(start, start + count))
        if combiner is not None:
            row = memory.combine(memory.read(pointer, row.dtype, count), row, combiner, None)
        memory.write(pointer, row)


def _pointers(memory: Memory, run: Run) -> list[str]:
    buffer, registers = run[0].buffer, memory.registers
    address = buffer.address(run[0].indices)
    stride = registers.stride(address)
    return [memory.lane_pointer(buffer, address, stride, k) for k in range(registers.lanes.width)]


def _pairwise(registers: Registers, vectors: list[Operand], picks: range) -> list[Operand]:
    pairs = zip(vectors[::2], vectors[1::2], strict=True)
    return [registers.shuffle(a, picks, b) for a, b in pairs]
