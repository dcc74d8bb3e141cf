"""The registers of one function: named values, lanes, and the code for index expressions."""

from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import NamedTuple

from indicial.backends.cpu.assembly import Function, Operand, constant, vector_type
from indicial.backends.cpu.operations import emit_operation
from indicial.backends.cpu.values import Value, shuffled
from indicial.index.expr import Apply, Atom, Expr, Variable, wrap_to_int64
from indicial.ir.types import BOOL, INT64, DType
from indicial.schedule.loops import Constant, Scalar
from indicial.schedule.scalars import INT32, number


class Lanes(NamedTuple):
    """The vector loop that is being written. Lanes past `live` repeat the last live one."""

    name: int | None = None
    width: int = 1
    live: int = 1


class Registers:
    """A value that is the same in every lane stays a scalar, until a vector operation needs it."""

    def __init__(self, code: Function) -> None:
        self.code, self.lanes = code, Lanes()
        self.values: dict[int, Operand] = {}  # The vector loop's counter is here as its first lane.
        self._known: list[dict[Hashable, Operand]] = [{}]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Encloses code that may not run, so that nothing after it relies on its values."""
        self._known.append({})
        yield
        self._known.pop()

    def shared(self, key: Hashable, make: Callable[[], Operand]) -> Operand:
        for known in self._known[::-1]:
            if key in known:
                return known[key]
        self._known[-1][key] = made = make()
        return made

    def note_checked(self, e: Expr, lo: int, hi: int) -> None:
        """The code that follows in this scope runs only if it is in that range."""
        self._known[-1][e, lo, hi] = constant(True, BOOL)

    def scalar(self, x: Scalar) -> Operand:
        return constant(number(x), x.dtype) if isinstance(x, Constant) else self.values[x.name]

    def operate(self, op: str, operands: Sequence[Operand], dtype: DType | None = None) -> Operand:
        width = max(x.lanes for x in operands)
        spread = [self.splat(x, width) for x in operands]
        return emit_operation(self.code, op, spread, dtype or operands[-1].dtype)

    def splat(self, x: Operand, width: int) -> Operand:
        if x.lanes == width:
            return x
        if not x.name.startswith("%"):
            return Operand(f"splat ({x})", x.dtype, width)

        def make() -> Operand:
            first = self.code.let(f"insertelement <1 x {x.type}> poison, {x}, i32 0")
            picks = f"<{width} x i32> zeroinitializer"
            name = self.code.let(
                f"shufflevector <1 x {x.type}> {first}, <1 x {x.type}> poison, {picks}"
            )
            return Operand(name, x.dtype, width)

        return self.shared((x, width), make)

    def lane(self, x: Operand, k: int) -> Operand:
        if x.lanes == 1:
            return x
        return self.shared(
            (x, "lane", k), lambda: Operand(self.code.let(f"extractelement {x}, i32 {k}"), x.dtype)
        )

    def shuffle(self, x: Operand, picks: Sequence[int], more: Operand | None = None) -> Operand:
        """The lanes of `more` are numbered after those of `x`."""
        if list(picks) == list(range(x.lanes)):
            return x
        if len(picks) == 1:
            return self.lane(x, picks[0])
        return shuffled(Value(self.code, x), picks, Value(self.code, more or x)).operand

    def assemble(self, parts: Sequence[Operand]) -> Operand:
        type_, name = vector_type(parts[0].type, len(parts)), "poison"
        for k, part in enumerate(parts):
            name = self.code.let(f"insertelement {type_} {name}, {part}, i32 {k}")
        return Operand(name, parts[0].dtype, len(parts))

    def fold(self, x: Operand, combiner: str) -> Operand:
        """Combines the lanes pairwise, in an order that depends on nothing but their number."""
        while x.lanes > 1:
            half = x.lanes // 2
            halves = [self.shuffle(x, range(half)), self.shuffle(x, range(half, x.lanes))]
            x = self.operate(combiner, halves)
        return x

    def lane_numbers(self, dtype: DType, last: int) -> Operand:
        element = constant(0, dtype).type
        numbers = ", ".join(f"{element} {min(k, last)}" for k in range(self.lanes.width))
        return Operand(f"<{numbers}>", dtype, self.lanes.width)

    # LetIndex expressions. `lane` asks for the value in one lane.

    def varies(self, e: Expr | Atom) -> bool:
        if self.lanes.width == 1:
            return False
        return any(name == self.lanes.name or self.values[name].lanes > 1 for name in e.variables)

    def stride(self, e: Expr) -> int | None:
        """The step from each lane's value to the next one's, if it is even."""
        if self.lanes.name is None:
            return 0
        if any(self.values[name].lanes > 1 for name in e.variables):
            return None
        return e.stride(self.lanes.name)

    def index(self, e: Expr, lane: int | None = None, dtype: DType = INT64) -> Operand:
        """Sums wrap around, so a narrow `dtype` is right whenever the result fits in it."""
        if e.is_constant:
            return _integer(e.constant, dtype)
        varying = [term for term in e.terms if self.varies(term[0])]
        lane = lane if varying else None

        def make() -> Operand:
            if e.constant:  # Added last, so that neighbours share the rest.
                rest = self.index(Expr(0, e.terms), lane, dtype)
                return self._binary("add", rest, _integer(e.constant, dtype))
            *others, (atom, factor) = sorted(e.terms, key=lambda term: term in varying)
            term = self._atom(atom, lane, dtype)
            term = term if factor == 1 else self._binary("mul", term, _integer(factor, dtype))
            return (
                self._binary("add", self.index(Expr(0, others), lane, dtype), term)
                if others
                else term
            )

        return self.shared((e, lane, dtype), make)

    def prepare(self, e: Expr, changing: Set[int]) -> None:
        """Computes the parts that a coming loop won't change. LLVM leaves a `min` inside it."""
        for atom, _ in e.terms:
            if not isinstance(atom, Apply):
                continue
            is_fixed = changing.isdisjoint(atom.variables) and not self.varies(atom)
            if is_fixed and atom.op not in ("within", "less"):
                self._atom(atom, None, INT64)
            else:
                self.prepare(atom.a, changing)
                self.prepare(atom.b, changing)

    def condition(self, conditions: Sequence[Expr], lane: int | None = None) -> Operand | None:
        """Whether all hold, or None if there are none."""
        total = None
        for e in sorted(conditions, key=self.varies):
            own = self.test(e, lane if self.varies(e) else None)
            total = own if total is None else self._binary("and", total, own)
        return total

    def test(self, e: Expr, lane: int | None = None) -> Operand:
        def make() -> Operand:
            atom = e.atom
            if isinstance(atom, Variable) and self.values[atom.name].dtype == BOOL:
                value = self.values[atom.name]
                return value if lane is None else self.lane(value, lane)
            if isinstance(atom, Apply) and atom.op in ("within", "less"):
                a, b = self._arguments(atom, lane)
                return self._binary("icmp ult" if atom.op == "within" else "icmp slt", a, b)
            if (opposite := 1 - e).atom is not None:
                return self._binary("xor", self.test(opposite, lane), constant(True, BOOL))
            return self._binary("icmp ne", self.index(e, lane, INT32), _integer(0, INT32))

        return self.shared((e, lane, BOOL), make)

    def _arguments(self, atom: Apply, lane: int | None) -> tuple[Operand, Operand]:
        """Vectors are narrow if that is exact: 64-bit lanes lack a multiply and a minimum."""
        ends = (atom.lo, atom.hi, atom.a.lo, atom.a.hi, atom.b.lo, atom.b.hi)
        narrow = lane is None and self.varies(atom) and max(map(abs, ends)) < 2**30
        dtype = INT32 if narrow else INT64
        return self.index(atom.a, lane, dtype), self.index(atom.b, lane, dtype)

    def _atom(self, atom: Atom, lane: int | None, dtype: DType) -> Operand:
        lane = lane if self.varies(atom) else None

        def make() -> Operand:
            if isinstance(atom, Apply) and (dtype == INT64 or self.varies(atom)):
                return self._resized(self._apply(atom, lane), dtype)
            if isinstance(atom, Apply):
                return self._resized(self._atom(atom, lane, INT64), dtype)
            assert isinstance(atom, Variable)
            value = self.values[atom.name]
            value = self._resized(value if lane is None else self.lane(value, lane), dtype)
            if atom.name != self.lanes.name or lane == 0:
                return value
            offsets = self.lane_numbers(dtype, self.lanes.live - 1)
            return self._binary("add", value, offsets if lane is None else _integer(lane, dtype))

        return self.shared((atom, lane, dtype), make)

    def _apply(self, atom: Apply, lane: int | None) -> Operand:
        if atom.op in ("within", "less"):
            return self.test(Expr(0, [(atom, 1)]), lane)
        a, b = self._arguments(atom, lane)
        binary, zero, size = self._binary, _integer(0, a.dtype), atom.b.constant

        def raised(x: Operand) -> Operand:
            return self.operate("where", [binary("icmp slt", x, zero), binary("add", x, b), x])

        if atom.op == "mul":
            return binary("mul", a, b)
        if atom.op in ("min", "max"):
            return self.operate(atom.op + "imum", [a, b])
        if atom.op == "wrap":
            a = raised(a) if atom.a.lo < 0 else a
            if any((atom.a, -size, size - 1) in known for known in self._known):
                return a
            return self.operate("where", [binary("icmp ult", a, b), a, zero])
        if atom.op == "mod" and -size <= atom.a.lo and atom.a.hi < 2 * size:
            if atom.a.hi >= size:
                a = self.operate("where", [binary("icmp slt", a, b), a, binary("sub", a, b)])
            return raised(a) if atom.a.lo < 0 else a
        if atom.a.lo >= 0:
            return binary("udiv" if atom.op == "div" else "urem", a, b)
        rest = binary("srem", a, b)
        if atom.op == "mod":
            return raised(rest)
        return binary(
            "sub", binary("sdiv", a, b), self._resized(binary("icmp slt", rest, zero), a.dtype)
        )

    def _binary(self, instruction: str, a: Operand, b: Operand) -> Operand:
        width = max(a.lanes, b.lanes)
        name = self.code.let(f"{instruction} {self.splat(a, width)}, {self.splat(b, width).name}")
        return Operand(name, BOOL if instruction.startswith("icmp") else a.dtype, width)

    def _resized(self, x: Operand, dtype: DType) -> Operand:
        return x if x.dtype == dtype else self.operate("cast", [x], dtype)


def _integer(value: int, dtype: DType) -> Operand:
    wrapped = wrap_to_int64(value) if dtype == INT64 else (value + 2**31) % 2**32 - 2**31
    return Operand(str(wrapped), dtype)
