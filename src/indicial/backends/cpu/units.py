"""Divides a module's functions among texts, which are compiled apart and then linked.

A large module is shared out, so that threads can compile it at once.

LLVM's optimising code generator takes time quadratic in the length of a function, and its quick
one in the length of a block. So a very long function, which comes from Python code unrolled
thousands of times, is cut into short blocks and given to the quick one. The loops that it calls
are optimised as usual.
"""

import sys

from indicial.backends.cpu.assembly import Function, Module

OPTIMISED_INSTRUCTIONS = 12_000
BLOCK_INSTRUCTIONS = 200
SHARE_INSTRUCTIONS = 600  # Fewer compile in little more time than an empty text does.


def separate(module: Module, threads: int) -> tuple[list[str], str]:
    """The texts to optimise, and one to compile quickly, which is usually empty."""
    own = (x for x in module.entries.values() if isinstance(x, Function) and not x.is_inlined)
    functions = sorted(own, key=lambda function: -function.instructions)
    oversized = [x for x in functions if x.instructions > OPTIMISED_INSTRUCTIONS]
    usual = functions[len(oversized) :]
    beside_longest = sum(x.instructions for x in usual[1:])
    shares = _shared_out(usual, min(threads, 1 + beside_longest // SHARE_INSTRUCTIONS, len(usual)))
    if len(shares) == 1 and not oversized:
        return [str(module)], ""
    quick = _text(module, oversized, BLOCK_INSTRUCTIONS) if oversized else ""
    return [_text(module, share) for share in shares], quick


def _shared_out(longest_first: list[Function], count: int) -> list[list[Function]]:
    shares: list[list[Function]] = [[] for _ in range(max(count, 1))]
    lengths = [0] * len(shares)
    for function in longest_first:
        k = lengths.index(min(lengths))
        shares[k].append(function)
        lengths[k] += function.instructions
    return shares


def _text(module: Module, defined: list[Function], longest_block: int = sys.maxsize) -> str:
    own = set(defined)

    def text(entry: Function | str) -> str:
        if isinstance(entry, str) or entry.is_inlined:
            return str(entry)
        if entry in own:
            return entry.definition(exported=True, longest_block=longest_block)
        return entry.declaration

    return "\n".join(map(text, module.entries.values()))
