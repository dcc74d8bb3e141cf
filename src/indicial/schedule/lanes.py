"""Chooses the loop of each nest that runs in vectors, and fits the nest to that choice.

Any loop whose steps are independent will do, with the loops inside it running in every lane. A
rough cost model compares them. A buffer that the chosen loop would read across its grain, many
times over, is repacked first.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

from indicial.index import expr as ex
from indicial.index.bounds import Bounds
from indicial.index.expr import Apply
from indicial.ir.types import is_float
from indicial.primitives.reduction import neutral
from indicial.schedule import statements
from indicial.schedule.accumulators import accumulators, lane_sums
from indicial.schedule.loops import (
    Access,
    Block,
    Buffer,
    For,
    Item,
    Let,
    LetIndex,
    Load,
    Store,
    fresh_name,
    map_nests,
    work,
)
from indicial.schedule.names import defines, uses
from indicial.schedule.ranges import Surroundings, live_steps, varying_in
from indicial.schedule.rewrite import rewrite
from indicial.schedule.scalars import constant
from indicial.schedule.statements import Statement
from indicial.schedule.substitution import Move, Substitution
from indicial.schedule.target import LINE_BYTES, CpuTarget
from indicial.schedule.tidying import tidy_nests, unrolled_length
from indicial.schedule.tiles import CpuArranger

LOOP_COST = 2
FAR_BYTES = 512  # Between lanes. Hardware doesn't fetch ahead over such strides.


def choose_lanes(block: Block, target: CpuTarget) -> Block:
    def repacking(steps: list[Statement]) -> Block:
        return choose_lanes(tidy_nests(CpuArranger(target).arrange(steps, ()), target), target)

    def in_vectors(nest: For) -> Block:
        planner = _Planner(target, nest)
        loops = planner.plan()
        items = [repacking(planner.before), *loops, repacking(planner.after)]
        return Block(items, planner.copies.values())

    return map_nests(block, in_vectors)


def _unrolls_in_lanes(loop: For, scattered: set[Access], lanes: int, target: CpuTarget) -> bool:
    """Scattered accesses would make much code, unless unrolling joins them into rows."""
    if loop.size > 16 or loop.lanes > 1:
        return False
    inside = scattered.intersection(loop.body.walk())
    apart = [x for x in inside if x.guards or x.buffer.address(x.indices).stride(loop.name) != 1]
    return unrolled_length(loop, 16) + 16 * lanes * len(apart) <= target.unrolled_length / 2


@dataclass
class Choice:
    cost: float
    repacked: dict[Buffer, int] = field(default_factory=dict)  # Each with the dim to put last.


@dataclass
class _Planner:
    """Plans one nest. `before` and `after` are the statements that its repacking needs."""

    target: CpuTarget
    nest: For
    before: list[Statement] = field(default_factory=list)
    after: list[Statement] = field(default_factory=list)
    copies: dict[tuple[Buffer, int], Buffer] = field(default_factory=dict)
    _chosen: dict[For, Choice] = field(default_factory=dict)

    _live: dict[For, Bounds] = field(default_factory=dict)

    def plan(self) -> list[Item]:
        self._best(self.nest, 1, ())
        return self._apply(self.nest)

    @cached_property
    def _around(self) -> Surroundings:
        return Surroundings().within(self.nest)

    def _bounds(self, loop: For, varying: Set[int] = frozenset()) -> Bounds:
        """Those that will narrow the loop. One that differs from lane to lane can't."""
        if loop not in self._live:
            self._live[loop] = live_steps(loop)
        return tuple(gap for gap in self._live[loop] if gap.variables & varying <= {loop.name})

    def _steps(self, loop: For, varying: Set[int] = frozenset()) -> int:
        bounds = self._bounds(loop, varying)
        return self._around.expected_steps(loop, bounds, self.target) if bounds else loop.size

    def native_lanes(self, loop: For) -> int:
        dtypes = [x.result.dtype for x in loop.body.walk() if isinstance(x, Let | Load)]
        dtypes += [x.buffer.dtype for x in loop.body.walk() if isinstance(x, Store)]
        floats = [dtype for dtype in dtypes if is_float(dtype)]
        return self.target.vector_bytes // max([4, *(d.itemsize for d in floats or dtypes)])

    def _best(self, item: Item, runs: int, outer: tuple[int, ...]) -> float:
        """The least cost of one run. Notes the loops that should run in vectors for it."""
        if not isinstance(item, For) or item.settled:
            return work(item) / (8 if isinstance(item, For) else 1)
        steps = self._steps(item)
        inner = sum(self._best(x, runs * steps, (*outer, item.name)) for x in item.body.items)
        cost = steps * (inner + LOOP_COST)
        if self._can_vectorise(item):
            choice = self._in_vectors(item, runs, outer)
            if choice.cost < 0.9 * cost:
                self._chosen[item], cost = choice, choice.cost
        return cost

    def _can_vectorise(self, loop: For) -> bool:
        loops = [loop, *(x for x in loop.body.walk() if isinstance(x, For))]
        held = sum(buffer.nbytes for x in loops for buffer in x.body.locals)
        is_free = not (loop.serial or any(x.settled for x in loops))
        return (
            is_free and held <= self.target.lane_local_bytes and not self._has_rows(loop, loops[1:])
        )

    def _has_rows(self, loop: For, inner: list[For]) -> bool:
        """Whether its lanes would each run a row of unknown length, out to its capacity."""
        long = (x for x in inner if x.size > self.target.short_row)
        unknown = [
            gap for x in long for gap in self._bounds(x) if not self._around.is_known(gap, x)
        ]
        return bool(unknown) and not varying_in(loop).isdisjoint(
            v for g in unknown for v in g.variables
        )

    def _in_vectors(self, loop: For, runs: int, outer: tuple[int, ...]) -> Choice:
        target, lanes, choice = self.target, self.native_lanes(loop), Choice(0)
        size, summed = self._steps(loop), lane_sums(loop, lanes, target)
        steps = -(-size // lanes) + (size < loop.size)  # A masked step costs about two.
        varying, inside, private = {loop.name}, set[int](), set[Buffer]()

        def misses(access: Access, stride: int) -> bool:
            """Whether each lane takes a line of a large buffer that no inner loop goes on with."""
            buffer, address = access.buffer, access.buffer.address(access.indices)
            is_far = abs(stride) * buffer.dtype.itemsize >= FAR_BYTES
            is_large = buffer.nbytes > target.cached_bytes
            goes_on = any(address.stride(name) in (1, -1) for name in inside)
            return is_far and is_large and not (goes_on and isinstance(access, Load))

        def access_cost(access: Access, times: int) -> float:
            buffer, address = access.buffer, access.buffer.address(access.indices)
            moving = address.variables & varying
            stride = address.stride(loop.name) if moving <= {loop.name} else None
            if buffer in private:
                return 2 * lanes if moving else 1
            if stride == 0:
                if isinstance(access, Load):
                    return 0.5
                if address.variables & inside:
                    return 2 if buffer in summed else 2 * lanes
                return 1 + 2 * lanes / (steps * times)
            if stride not in (1, -1):
                dim = self._dim_to_repack(access, loop, varying, runs * size * times)
                if dim is None or choice.repacked.setdefault(buffer, dim) != dim:
                    return lanes * (1.5 if not stride else 3 if misses(access, stride) else 1)
            is_reread = not address.variables >= set(outer)
            return 2 if is_reread and buffer.nbytes > target.first_cache_bytes else 1

        def cost(block: Block, times: int) -> float:
            private.update(block.locals)
            total = 0.0
            for item in block.items:
                name, varies = defines(item), not varying.isdisjoint(uses(item))
                if isinstance(item, For):
                    inside.add(item.name)
                    count = self._steps(item, varying)
                    total += count * (cost(item.body, times * count) + LOOP_COST / 4)
                    continue
                if isinstance(item, Load | Store):
                    total += access_cost(item, times)
                    varies = varies or item.buffer in private
                else:
                    total += work(item)
                if name is not None and (varies or not inside.isdisjoint(uses(item))):
                    (varying if varies else inside).add(name)
            return total

        choice.cost = steps * (cost(loop.body, 1) + LOOP_COST / 2) + LOOP_COST
        return choice

    def _dim_to_repack(
        self, access: Access, loop: For, varying: set[int], count: int
    ) -> int | None:
        buffer, (reads, writes) = access.buffer, self.nest.body.summary
        dims = [d for d, index in enumerate(access.indices) if index.variables & varying]
        if len(dims) != 1 or buffer.length or count < self.target.repacking_reuse * buffer.size:
            return None
        index = access.indices[dims[0]]
        if index.variables & varying != {loop.name} or index.stride(loop.name) != 1:
            return None
        if isinstance(access, Load):
            return dims[0] if buffer in reads and buffer not in writes else None
        return dims[0] if self.nest.shared.get(buffer) and not self.nest.serial else None

    def _repacked(self, buffer: Buffer, dim: int) -> Buffer:
        if (buffer, dim) not in self.copies:
            order = [*(d for d in buffer.order if d != dim), dim]
            # Rows an odd number of lines apart share no set.
            line = LINE_BYTES // buffer.dtype.itemsize
            padding = (line - buffer.shape[dim]) % (2 * line) if buffer.shape[dim] > 64 else 0
            new = self.copies[buffer, dim] = Buffer(buffer.type, order, padding)
            if combiner := self.nest.shared.get(buffer):
                start = constant(neutral(combiner, buffer.dtype), buffer.dtype)
                self.before += statements.fill(new, start)
                self.after += statements.copy(buffer, new, combiner)
            else:
                self.before += statements.copy(new, buffer)
        return self.copies[buffer, dim]

    def _apply(self, item: Item) -> list[Item]:
        if not isinstance(item, For) or item.settled:
            return [item]
        if item not in self._chosen:
            planned = [new for old in item.body.items for new in self._apply(old)]
            return [self._resharing(replace(item, body=Block(planned, item.body.locals)))]
        moves = {b: Move(self._repacked(b, dim)) for b, dim in self._chosen[item].repacked.items()}
        scattered = self._scattered(item)
        lanes = self._lanes(item, scattered)

        items: list[Item] = []
        for start, size in _pieces(item, lanes, min(lanes, self.native_lanes(item))):
            name, width = fresh_name(), _width(size, lanes)
            counters = {item.name: ex.variable(name, size) + start}
            unrolls = partial(
                _unrolls_in_lanes, scattered=scattered, lanes=lanes, target=self.target
            )
            body = rewrite(item.body, Substitution(counters, moves), unrolls)
            new = replace(item, name=name, size=size, body=body, lanes=width, settled=True)
            items.append(self._resharing(new))
        return items

    def _resharing(self, loop: For) -> For:
        """A repacked accumulator is shared wherever its original is."""
        copies = {new: loop.shared[b] for (b, _), new in self.copies.items() if b in loop.shared}
        written = loop.body.summary.writes
        return replace(
            loop, shared={b: c for b, c in {**loop.shared, **copies}.items() if b in written}
        )

    def _scattered(self, loop: For) -> set[Access]:
        """The accesses that take an instruction for each lane."""
        found: set[Access] = set()
        varying = varying_in(loop)
        for item in loop.body.walk():
            if isinstance(item, Load | Store) and item.buffer not in self._chosen[loop].repacked:
                address = item.buffer.address(item.indices)
                is_even = address.variables & varying <= {loop.name}
                if not (is_even and address.stride(loop.name) in (0, 1, -1)):
                    found.add(item)
        return found

    def _lanes(self, loop: For, scattered: set[Access]) -> int:
        """Several registers at a time hide latency, so long as the body's values fit."""
        native, busiest = self.native_lanes(loop), loop
        unrolls = partial(_unrolls_in_lanes, scattered=scattered, lanes=native, target=self.target)
        while inner := [x for x in busiest.body.items if isinstance(x, For) and not unrolls(x)]:
            busiest = max(inner, key=work)
        if self._around.is_ragged(self._bounds(loop)):
            return native
        fewest = 2 if loop.size >= 8 * native and _mostly_waits(busiest.body) else 1
        apart = len(scattered.intersection(busiest.body.walk()))
        most = 4 if len(scattered) <= 4 and loop.body.length <= 100 else 2
        whole = 1 << (loop.size - 1).bit_length()
        if whole <= most * native and apart * whole <= busiest.body.length:
            return whole
        if apart:
            return native * fewest
        if _integer_chain(busiest.body) >= self.target.long_chain and loop.size >= 4 * native:
            return 4 * native
        step, sums = busiest.body.work, len(accumulators(busiest))
        while most > 1 and most * sums > self.target.vector_registers // 2:
            most //= 2
        is_long = busiest is loop and loop.size >= 64 * native  # It can afford a longer tail.
        return native * min(
            most, 4 if step <= (40 if is_long else 12) else 2 if step <= 80 else fewest
        )


def _mostly_waits(block: Block) -> bool:
    """For divisions, roots and functions such as `exp`. Only more lanes can fill that time."""
    costs = (work(item) for item in block.items if isinstance(item, Let))
    return block.length <= 100 and 3 * sum(cost for cost in costs if cost > 1) >= block.work


def _integer_chain(block: Block) -> int:
    """The most integer operations of which each waits for the last, as in a hash."""
    depths: dict[int, int] = {}
    for item in block.items:
        if isinstance(item, Let) and item.result.dtype.kind in "iu":
            depths[item.result.name] = 1 + max((depths.get(x, 0) for x in uses(item)), default=0)
    return max(depths.values(), default=0)


def _pieces(loop: For, lanes: int, native: int) -> list[tuple[int, int]]:
    """Ranges of whole vectors, and a tail. Edges that need bounds tests are split off."""
    start = margin = 0
    if loop.size >= 3 * lanes and (tests := set(_edge_tests(loop))):
        most = max(loop.size // 4, lanes)
        margins = [0, *(native << k for k in range((most // native).bit_length()))]
        far = loop.size - margins[-1]
        tests -= _unresolved(tests, loop.name, margins[-1], far)  # Not even the widest would help.
        start = next(m for m in margins if not _unresolved(tests, loop.name, m, far))
        ends = (m for m in margins if not _unresolved(tests, loop.name, start, loop.size - m))
        margin = next(ends)

    def ranges(start: int) -> list[tuple[int, int]]:
        ends = (start + (end - start) // lanes * lanes for end in (loop.size - margin, loop.size))
        return [(a, b - a) for a, b in pairwise(sorted({0, start, *ends, loop.size}))]

    # A narrow first edge is less code, unless it leaves a tail where there was none.
    options = ranges(-(-start // lanes) * lanes), ranges(start)
    return min(options, key=lambda pieces: sum(_width(size, lanes) for _, size in pieces))


def _width(size: int, lanes: int) -> int:
    return min(lanes, 1 << (size - 1).bit_length())


def _edge_tests(loop: For) -> Iterator[Apply]:
    for item in loop.body.walk():
        expressions = item.indices + item.guards if isinstance(item, Load | Store) else ()
        for e in (item.value,) if isinstance(item, LetIndex) else expressions:
            yield from (a for a in e.atoms() if isinstance(a, Apply) and loop.name in a.variables)


def _unresolved(tests: set[Apply], name: int, start: int, stop: int) -> set[Apply]:
    narrowed = {name: ex.variable(name, stop - start) + start}
    return {x for x in tests if ex.substitute(ex.as_expr(x), narrowed).stride(name) is None}
