"""The loop IR: scalar instructions on buffers, in loops. It knows no target.

Indices are `Expr`s over loop counters and integer registers. An access whose `guards` don't all
hold reads 0 or writes nothing, and its guards cover every index that isn't provably in range. So
any instruction but a store or a check may be moved or run needlessly.

Nodes are frozen and compared by identity. A pass makes new ones, so what a block has worked out
about itself stays true.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Final, NamedTuple, TypeAlias, cast

from indicial.errors import Location
from indicial.index import expr as ex
from indicial.index.bounds import Bounds
from indicial.index.expr import ZERO, Expr, Variable
from indicial.index.maps import Shape
from indicial.ir.types import INT64, UNBOUNDED, DType, Type, integer_range
from indicial.primitives.callback import Callback
from indicial.primitives.checks import Failure
from indicial.primitives.elementwise import COSTS
from indicial.primitives.routine import Routine

fresh_name = itertools.count(1000).__next__  # Clear of the axis numbers in index maps.
Indices: TypeAlias = tuple[Expr, ...]
ANY_SIZE = 2**56  # The length of a buffer that stands for flat memory.


class Buffer:
    """Memory for an array. `order` lists its axes from the outermost to the contiguous one.

    An input's memory may end before its first axis does. Then `rows` holds how many there are.
    """

    def __init__(
        self,
        type_: Type,
        order: Sequence[int] | None = None,
        padding: int = 0,
        rows: "Buffer | None" = None,
    ) -> None:
        self.name: Final = fresh_name()
        self.dtype: Final = type_.dtype
        self.shape: Final = type_.shape
        # A tape's rows.
        self.length: Final[Buffer | None] = Buffer(Type(INT64, ())) if type_.is_tape else None
        by_default = sorted(range(len(self.shape)), key=lambda d: self.shape[d] != UNBOUNDED)
        self.order: Final = tuple(by_default if order is None else order)
        self.padding: Final = padding  # Elements after each contiguous run.
        self.rows: Final = rows

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @cached_property
    def strides(self) -> Shape:
        strides, step = [0] * len(self.shape), 1
        for d in reversed(self.order):
            strides[d] = step
            step = step * self.shape[d] + self.padding * (d == self.order[-1])
        return tuple(strides)

    @property
    def size(self) -> int:
        """In elements. For a tape, of one row."""
        if self.length is not None:
            return self.strides[self.order[0]]
        if not self.padding:
            return math.prod(self.shape)
        return self.strides[self.order[0]] * self.shape[self.order[0]]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_c_ordered(self) -> bool:
        return list(self.order) == sorted(self.order)

    def address(self, indices: Indices) -> Expr:
        return ex.strided(indices, self.strides)

    def like(self, shape: Shape | None = None) -> "Buffer":
        return Buffer(Type(self.dtype, shape or self.shape), self.order, self.padding)

    @cached_property
    def as_read(self) -> "Summary":
        return Summary(frozenset((self,)), _NOTHING)

    @cached_property
    def as_written(self) -> "Summary":
        return Summary(_NOTHING, frozenset((self,)))

    def __hash__(self) -> int:
        return self.name  # So that sets of buffers don't depend on addresses.


Buffers: TypeAlias = tuple[Buffer, ...]


class Register:
    __slots__ = ("dtype", "name")

    def __init__(self, dtype: DType) -> None:
        self.name, self.dtype = fresh_name(), dtype

    @property
    def index(self) -> Expr:
        return ex.as_expr(Variable(self.name, *integer_range(self.dtype)))


class Constant(NamedTuple):
    """A `weak` zero starts a sum or comes from a derivative, so its sign doesn't matter."""

    bits: bytes
    dtype: DType
    weak: bool = False


Scalar: TypeAlias = Register | Constant


@dataclass(eq=False, frozen=True)
class Let:
    result: Register
    op: str
    args: tuple[Scalar, ...]


@dataclass(eq=False, frozen=True)
class LetIndex:
    """Puts the value of an index expression in a register."""

    result: Register
    value: Expr


@dataclass(eq=False, frozen=True)
class Load:
    result: Register
    buffer: Buffer
    indices: Indices
    guards: Indices = ()


@dataclass(eq=False, frozen=True)
class Store:
    """Writes `value`, times `scale` if there is one, or combines it with what is there.

    If `ordered`, the stores to one element happen one by one in the loops' order. If `unique`,
    no element is stored to twice.

    It may be skipped outside its bounds, which are gaps as in `index.bounds`. Outside `needed`,
    nothing depends on the element. Outside `effective`, it changes nothing anyway.
    """

    buffer: Buffer
    indices: Indices
    value: Scalar
    combiner: str | None = None
    guards: Indices = ()
    scale: Scalar | None = None
    ordered: bool = False
    unique: bool = False
    needed: Bounds = ()
    effective: Bounds = ()


@dataclass(eq=False, frozen=True)
class Check:
    value: Expr
    active: Scalar
    lo: int
    hi: int
    failure: Failure
    effective: Bounds = ()  # Outside these it isn't active.


Access: TypeAlias = Load | Store


class Summary(NamedTuple):
    reads: frozenset[Buffer]
    writes: frozenset[Buffer]


@dataclass(eq=False, frozen=True, init=False)
class Block:
    """Instructions in order. `locals` hold nothing from one run of the block to the next."""

    items: tuple["Item", ...]
    locals: Buffers

    def __init__(self, items: Iterable["Item"] = (), locals: Iterable[Buffer] = ()) -> None:
        vars(self).update(items=tuple(items), locals=tuple(locals))

    def map(self, change: Callable[["Item"], "Item"]) -> "Block":
        return self.holding(map(change, self.items))

    def holding(self, items: Iterable["Item"]) -> "Block":
        """If nothing changes it is the same block, and keeps what it has worked out."""
        items = tuple(items)
        return self if items == self.items else Block(items, self.locals)

    @cached_property
    def summary(self) -> Summary:
        reads: set[Buffer] = set()
        writes: set[Buffer] = set()
        for item in self.items:
            if (own := summary(item)) is not _PURE:
                reads |= own.reads
                writes |= own.writes
        return Summary(frozenset(reads.difference(self.locals)), frozenset(writes - {*self.locals}))

    @cached_property
    def work(self) -> float:
        """Roughly how many operations one run takes. A loop of unknown length counts once."""
        return sum(map(work, self.items))

    @cached_property
    def length(self) -> int:
        return len(self._at_any_depth)

    def walk(self) -> Iterator["Item"]:
        return iter(self._at_any_depth)

    @cached_property
    def _at_any_depth(self) -> list["Item"]:
        found: list[Item] = []
        for item in self.items:
            found.append(item)
            if type(item) in _WITH_BLOCKS:
                for block in blocks(item):
                    found += block._at_any_depth
        return found


@dataclass
class Draft:
    """A block that is still being written."""

    items: list["Item"] = field(default_factory=list)
    locals: list[Buffer] = field(default_factory=list)

    def splice(self, block: Block) -> None:
        self.items += block.items
        self.locals += block.locals

    def finished(self) -> Block:
        return Block(self.items, self.locals)


@dataclass(eq=False, frozen=True)
class For:
    """Runs `body` for each `name` in `range(size)`, or from `start` to `limit` if it has one.

    Unless it is `serial`, its steps meet only in `shared` buffers, to which they only accumulate.
    It runs `lanes` steps at a time, each with locals of its own, and divides them among `tasks`.
    So `start` is a multiple of `lanes`, and the last lanes may pass the limit, though not the size.
    """

    name: int
    size: int
    body: Block
    shared: Mapping[Buffer, str] = field(default_factory=dict)  # Each with its combiner.
    serial: bool = False
    limit: Expr | None = None
    lanes: int = 1
    tasks: int = 1
    takes_turns: bool = False  # Its steps are uneven, so the tasks take them in turn.
    settled: bool = False  # Its lanes are chosen, and those of the loops inside.
    exact: bool = False  # Its values may be computed elsewhere too, and must round alike.
    locations: tuple[Location, ...] = ()
    start: Expr = ZERO
    expected: int | None = None  # A guess at its number of steps, if that is known only as it runs.
    fewest_shared: int = 0  # A run of fewer steps is left to one task.

    @property
    def counter(self) -> Expr:
        return ex.variable(self.name, self.size)


@dataclass(eq=False, frozen=True)
class When:
    """Skips `body` unless `test` holds in some lane. The body must be harmless in the others."""

    test: Scalar
    body: Block
    rare: bool = False


@dataclass(eq=False, frozen=True)
class Repeat:
    """A user's loop. It ends early if `go` is false.

    After each step, the carry that is first in each of `swaps` takes the memory of the second,
    which is a spare or another carry.

    If it has `shared` buffers, even none, its steps are independent as those of a `For` are.
    """

    name: int
    limit: Expr
    go: Buffer | None
    body: Block
    swaps: tuple[tuple[Buffer, Buffer], ...] = ()
    shared: Mapping[Buffer, str] | None = None
    location: Location | None = None

    @property
    def rotation(self) -> dict[Buffer, Buffer]:
        """`swaps`, and for each spare the carry whose memory is left for it."""
        takers = {source: carry for carry, source in self.swaps}
        rotation = dict(self.swaps)
        for spare in [source for source in takers if source not in rotation]:
            rotation[spare] = spare
            while rotation[spare] in takers:
                rotation[spare] = takers[rotation[spare]]
        return rotation


@dataclass(eq=False, frozen=True)
class Branch:
    test: Scalar
    if_true: Block
    if_false: Block


@dataclass(eq=False, frozen=True)
class Procedure:
    """One that `is_leaf` takes any buffers as flat memory, and has no threads or tapes."""

    operands: Buffers
    results: Buffers
    body: Block
    numbers: tuple[Register, ...] = ()  # Integers that each call gives values.
    is_leaf: bool = False

    @cached_property
    def calls_back(self) -> bool:
        return calls_back(self.body)


@dataclass(eq=False, frozen=True)
class Call:
    """Calls a procedure, Python, or a library routine for the one application at `indices`."""

    target: Procedure | Callback | Routine
    operands: Buffers
    results: Buffers
    params: Mapping[str, Any] = field(default_factory=dict)
    indices: Indices = ()
    length: Expr | None = None  # A routine on rows need only be run on so much of the row.
    tile: Expr | None = None  # For a routine with a `Tiling`, in place of `indices`.
    numbers: Indices = ()  # For a procedure's.
    work: int | None = None  # Of a procedure whose numbers say how long its loops are.

    def core(self, buffers: Sequence[Buffer]) -> list[Type]:
        return [Type(buffer.dtype, buffer.shape[len(self.indices) :]) for buffer in buffers]


@dataclass(eq=False, frozen=True)
class Reserve:
    """Grows a tape with zeros until it has row `last`. Then copies `source`'s rows, if given."""

    tape: Buffer
    last: Expr
    source: Buffer | None = None


Item: TypeAlias = (
    Let | LetIndex | Load | Store | Check | Block | For | When | Repeat | Branch | Call | Reserve
)
_NOTHING: frozenset[Buffer] = frozenset()
_PURE = Summary(_NOTHING, _NOTHING)
# Every pass asks these of every item, and a union that is written in place is made each time.
_WITH_BODY, _WITH_BLOCKS = (For, When, Repeat), frozenset((For, When, Repeat, Branch, Block))


def blocks(item: Item) -> tuple[Block, ...]:
    if type(item) not in _WITH_BLOCKS:
        return ()
    if isinstance(item, Branch):
        return item.if_true, item.if_false
    return (item.body if isinstance(item, _WITH_BODY) else cast(Block, item),)


def with_blocks(item: Item, change: Callable[[Block], Block]) -> Item:
    if type(item) not in _WITH_BLOCKS:
        return item
    if isinstance(item, _WITH_BODY):
        body = change(item.body)
        return item if body is item.body else replace(item, body=body)
    if isinstance(item, Branch):
        return Branch(item.test, change(item.if_true), change(item.if_false))
    return change(cast(Block, item))


def map_nests(block: Block, change: Callable[[For], Block]) -> Block:
    """Splices in what `change` makes of each outermost `For`, within users' loops and branches."""
    draft = Draft([], [*block.locals])
    for item in block.items:
        if isinstance(item, For):
            draft.splice(change(item))
        else:
            draft.items.append(with_blocks(item, lambda inner: map_nests(inner, change)))
    return draft.finished()


def summary(item: Item) -> Summary:
    """The buffers that an instruction reads and writes. Accumulating counts as writing only."""
    if type(item) is Let:  # Most items are, and `match` is slow to tell.
        return _PURE
    if type(item) is Load:
        return item.buffer.as_read
    if type(item) is Store:
        return item.buffer.as_written
    match item:
        case LetIndex() | Check():
            return _PURE
        case For() | When():
            return item.body.summary
        case Call():
            return Summary(frozenset(item.operands), frozenset(item.results))
        case Reserve():
            both = frozenset(filter(None, (item.tape, item.tape.length)))
            return Summary(both.union(filter(None, [item.source])), both)
    reads = _NOTHING.union(*(block.summary.reads for block in blocks(item)))
    writes = _NOTHING.union(*(block.summary.writes for block in blocks(item)))
    if isinstance(item, Repeat):
        swapped = [buffer for pair in item.swaps for buffer in pair]
        reads, writes = reads.union(swapped, filter(None, [item.go])), writes.union(swapped)
    return Summary(reads, writes)


def touched(item: Item) -> frozenset[Buffer]:
    reads, writes = summary(item)
    return reads | writes


def calls_back(item: Item) -> bool:
    targets = (x.target for x in Block([item]).walk() if isinstance(x, Call))
    return any(x.calls_back for x in targets)


def work(item: Item) -> float:
    match item:
        case Let():
            return COSTS.get(item.op, 1)
        case For():
            return (item.expected or item.size) * item.body.work
        case Repeat():
            return (item.limit.hi if item.limit.is_constant else 1) * (item.body.work + 1)
        case When() if item.rare:
            return 1
        case Call(target=Procedure() as procedure):
            return item.work or procedure.body.work
        case Call(target=Routine() as routine):
            tiles = item.tile.hi + 1 if item.tile else 1
            return routine.work(item.core(item.operands), **item.params) / tiles
    return max((block.work for block in blocks(item)), default=1)
