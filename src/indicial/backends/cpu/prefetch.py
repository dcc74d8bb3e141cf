"""Fetches ahead the short rows that the steps of a user's loop go through.

A loop may have a dozen tapes, and take a line or two of each at a time. That is more streams than
a processor follows by itself.
"""

from indicial.backends.cpu.memory import Memory
from indicial.schedule.loops import Access
from indicial.schedule.target import LINE_BYTES, CpuTarget


def fetch_ahead(memory: Memory, access: Access, step: int, target: CpuTarget) -> None:
    """`step` names the loop's counter. An address past the buffer's end is harmless."""
    registers, buffer, size = memory.registers, access.buffer, access.buffer.dtype.itemsize
    if registers.lanes.width == 1 or buffer.nbytes <= target.row_block_bytes:
        return
    address = buffer.address(access.indices)
    row, is_along = address.stride(step), registers.stride(address) == 1
    if is_along and row and 2 * abs(row) * size <= target.ahead_bytes:
        ahead = target.ahead_bytes // (abs(row) * size) * row
        for offset in range(0, registers.lanes.live, LINE_BYTES // size):
            pointer = memory.pointer(buffer, address, 0, ahead + offset)
            to_read_soon = [f"ptr {pointer}", "i32 0", "i32 3", "i32 1"]
            registers.code.call("void", "llvm.prefetch.p0", to_read_soon)
