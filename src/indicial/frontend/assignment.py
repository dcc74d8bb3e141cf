"""Reading and assigning through square brackets, and statements in free indices."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from indicial.errors import ShapeError, TraceError, error
from indicial.frontend import keys
from indicial.frontend.bodies import fused, run_body
from indicial.frontend.deferred import Free, Index, declare, is_deferred, mentions, settle
from indicial.frontend.handle import (
    Handle,
    View,
    as_array,
    make,
    namespace,
    overwrite,
    refuse_broadcast,
    value_of,
    viewed,
    wrap,
    write,
)
from indicial.frontend.notation import Sizes, static_sizes
from indicial.frontend.promotion import apply, broadcast_shapes, converted, result_type, where
from indicial.frontend.scope import Cell
from indicial.frontend.transformed import require_function
from indicial.index import maps
from indicial.index.maps import IndexMap, Shape
from indicial.ir.core import Value, concrete, pick
from indicial.ir.types import BOOL, DType, is_float
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.control import build, loop
from indicial.primitives.scatter import scatter

if TYPE_CHECKING:
    from indicial.frontend.array import Array


class Place(NamedTuple):
    """The role of what `array[key]` returned: `+=` and `accumulate` write back to it."""

    array: Handle
    view: View
    key: Any = None


class Pending(NamedTuple):
    """The role of `array[key] += value`, until Python assigns it to `array[key]`."""

    place: Place
    operation: str
    value: Any


def indices(names: str, shape: Sizes = None) -> Any:
    """Free indices for statements such as `c[i, j] += a[i, k] * b[k, j]`.

    Names are separated by spaces or commas, and one name gives one index rather than a tuple.
    Sizes that `shape` doesn't give are inferred for each statement.
    """
    if not isinstance(names, str):
        cause = f"`indices` takes names, not {names!r}."
        raise error(TypeError, cause, 'Write `ix.indices("i j")`. For a grid, use `np.indices`.')
    listed = names.replace(",", " ").split()
    sizes: list[int | None] = [None] * len(listed) if shape is None else static_sizes(shape)
    if len(sizes) != len(listed) or not listed:
        cause = f"There are {len(listed)} names in {names!r}, and `shape` is {shape}."
        raise error(ShapeError, cause, "Give one size for each name, with None for those to infer.")
    made = [free_index(index) for index in declare(listed, sizes)]
    return made[0] if len(made) == 1 else tuple(made)


def free_index(index: Index) -> "Array":
    return make(Cell(Free(index), None), None, True, index)


def read(array: Handle, key: Any) -> "Array":
    view, is_view = keys.select(array, key)
    if is_view and not any(map(is_deferred, view.operands)):
        result = viewed(array, *view)
    else:
        source = make(array._cell)  # The base itself, so that the whole view isn't read first.
        result = wrap(indexing.gather(value_of(source), *view.of(array._view)))
    result._role = Place(array, view, key)
    return result


def read_or_fill(array: Handle, key: Any, fill: Any) -> "Array":
    map, operands = keys.select(array, key, checked=False).view
    found = wrap(indexing.gather(value_of(array), map, operands))
    if type(fill) is int and fill == 0:
        return found
    inside = indexing.gather(indexing.broadcast_to(np.array(True), array.shape), map, operands)
    return where(wrap(inside), found, fill)


def _is_free(x: Any) -> bool:
    return isinstance(x, Handle) and is_deferred(x._cell.value)


def update(array: "Array", operation: str, other: Any) -> "Array":
    """`array += other`, and the like."""
    if isinstance(array._role, Place) and (_is_free(array) or _is_free(other)):
        result = apply(operation, array, other)
        result._role = Pending(array._role, operation, other)
        return result
    result = apply(operation, array, other, keep_weak=True)
    if not array.shape or _is_free(array):
        return result
    if _is_free(result):
        cause = "An update in free indices has no indices on its left."
        raise error(ShapeError, cause, "Write the target with brackets: `out[...] += a[i]`.")
    _check_casting(result.dtype, array.dtype, operation)
    overwrite(array, _fitted(result, array.dtype, array.shape))
    return array


def _check_casting(result: DType, target: DType, operation: str) -> None:
    if not (is_float(target) or np.can_cast(result, target, "same_kind")):
        cause = f"`{operation}` gives {result}, which can't be stored in place in {target}."
        raise error(TypeError, cause, f"Give the target the dtype {result}.")


def _fitted(value: Any, dtype: DType, shape: Shape) -> Value:
    result = converted(value, dtype)
    extra = max(len(result.shape) - len(shape), 0)
    own = result.shape[extra:]
    fits = all(n in (1, m) for n, m in zip(reversed(own), reversed(shape), strict=False))
    if math.prod(result.shape[:extra]) != 1 or not fits:
        cause = f"A value of shape {result.shape} can't be broadcast into the shape {shape}."
        raise error(ShapeError, cause, "Give the value the shape of its target.")
    return indexing.broadcast_to(indexing.reshape(result, own), shape)


def assign(array: Handle, key: Any, value: Any) -> None:
    if _is_free(array):
        cause = "The target of an assignment is itself indexed by a free index."
        raise error(TraceError, cause, "Put all its indices in one bracket: `c[i, j]`.")
    items = keys.normalise(array, key)
    if any(keys.is_mask(item) and concrete(value_of(item)) is None for item in items):
        _assign_under_mask(array, items, value)
        return
    view, role = keys.select(array, key).view, getattr(value, "_role", None)
    if isinstance(role, Pending) and role.place.array is array and role.place.key is key:
        _statement(array, view, role.operation, role.value)
    elif _is_free(value) or any(map(is_deferred, view.operands)):
        _statement(array, view, "set", value)
    elif not (isinstance(value, Handle) and _is_view_of(value, array, view)):
        write(array, view, _fitted(value, array.dtype, view.map.shape))


def _is_view_of(value: Handle, array: Handle, view: View) -> bool:
    """Whether `a[k] += v` has updated the view, and now assigns it to itself."""
    if value._cell is not array._cell or value._view is None:
        return False
    ours, theirs = view.of(array._view), value._view
    return ours.map == theirs.map and all(map(operator.is_, ours.operands, theirs.operands))


def _assign_under_mask(array: Handle, items: list[Any], value: Any) -> None:
    """`y[y < 0] = 0` keeps its shape, as a `where`, if one value serves every selected element."""
    arrays = [k for k, item in enumerate(items) if isinstance(item, Handle) and item.shape]
    position = next(k for k, item in enumerate(items) if keys.is_mask(item))
    mask, rank = items[position], len(items[position].shape)
    after = sum(item is None or isinstance(item, slice) for item in items[position + 1 :])
    shape = np.shape(as_array(value))
    one_value = len(shape) <= after or shape[-after - 1] == 1
    if set(arrays) - {position} or not one_value:
        keys.select(array, tuple(items))  # Raises: the shape depends on data.
    whole = [*items[:position], *[slice(None)] * rank, *items[position + 1 :]]
    target = read(array, (*(item for item in whole if item is not ...), ...))
    end = len(target.shape) - after
    if target.shape[end - rank : end] != mask.shape:
        keys.select(array, tuple(items))  # Raises: the mask has the wrong shape.
    each = _fitted(value, array.dtype, (*target.shape[: end - rank], 1, *target.shape[end:]))
    each = indexing.reshape(each, (*target.shape[: end - rank], *[1] * rank, *target.shape[end:]))
    overwrite(target, value_of(where(mask[(..., *[None] * after)], wrap(each), target)))


def accumulate(target: Handle, function: Callable[..., Any], value: Any) -> None:
    require_function(function, "The first argument of `accumulate`", "Pass one of two values.")
    place = target._role if isinstance(target._role, Place) else None
    array, view, _ = place or Place(target, View(maps.identity(target.shape)))
    if _is_free(array):
        cause = "`accumulate` is called on an expression, which can't be assigned to."
        raise error(TraceError, cause, "Call it on an indexed array: `out[i].accumulate(f, v)`.")
    known = (
        name for name in _COMBINERS if function in (getattr(np, name), getattr(namespace(), name))
    )
    _statement(array, view, next(known, function), value)


_COMBINERS = ("add", "maximum", "minimum")  # Those that a scatter has. Others are folded in a loop.


def _statement(array: Handle, view: View, combine: str | Callable[..., Any], operand: Any) -> None:
    """Runs `array[view] = combine(array[view], operand)` at every value of the free indices."""
    refuse_broadcast(array)
    if combine == "subtract":
        combine, operand = (
            "add",
            apply("negative", wrap(converted(operand, result_type(array, operand)))),
        )
    if isinstance(combine, str) and combine != "set":
        _check_casting(result_type(array, operand), array.dtype, combine)
    if combine == "set" or combine in _COMBINERS:
        value = _fitted(operand, array.dtype, view.map.shape)
    else:
        broadcast_shapes(np.shape(as_array(operand)), view.map.shape)
        value = value_of(operand)
    found = mentions([*view.operands, value])
    free = sorted({m.index for m in found}, key=lambda index: index.order)
    sizes = tuple(i.infer_size([m.use for m in found if m.index is i and m.use]) for i in free)
    missing = [i for i in free if i not in {m.index for m in mentions(view.operands)}]
    if combine == "set" and missing:
        raise error(
            ShapeError,
            f"Index `{missing[0].name}` is on the right of `=` but not on its left.",
            "Use `+=` to sum over it, or `accumulate` to combine in another way.",
        )
    whole = make(array._cell)
    map, operands = view.of(array._view)
    part = View(maps.identity(whole.shape))
    if combine not in ("set", "add"):  # The others, or their derivatives, pass over all of a base.
        part, map = _reachable(whole.shape, map, operands)
    base = indexing.gather(value_of(whole), *part)

    def at(*counters: Value) -> list[Value]:
        return settle([value, *operands], lambda m: counters[free.index(m.index)])

    def scattered() -> list[Value]:
        updates, *places = build(sizes, at)
        full = map
        for size in reversed(sizes):
            full = indexing.batch_map(full, size, False, [True] * len(places))
        combiner = "maximum" if base.dtype == BOOL and combine == "add" else str(combine)
        return [scatter(base, updates, full, places, combiner)]

    def step(t: Value, carries: list[Value]) -> list[Value]:
        counters = (indexing.iota((), e, [t]) for e in maps.unravel(indexing.read(0, t), sizes))
        new, *places = at(*counters)
        old, weak = indexing.gather(carries[0], map, places), getattr(operand, "_weak", False)
        function = combine if callable(combine) else lambda a, b: apply(combine, a, b)
        right = operand if type(operand) in (int, float) else wrap(new, weak)
        (result,) = run_body(function, lambda: [wrap(old), right], "The result of a fold").values
        if isinstance(combine, str):
            _check_casting(result.dtype, base.dtype, combine)
        return [
            np.array(True),
            scatter(carries[0], el.cast(result, base.dtype), map, places, "set"),
        ]

    if combine == "set" or combine in _COMBINERS:
        (result,) = fused(scattered)
    else:
        (result,) = fused(lambda: loop(math.prod(sizes), True, [base], step))
    write(whole, part, result)


def _reachable(shape: Shape, map: IndexMap, operands: Sequence[Value]) -> tuple[View, IndexMap]:
    """The part of an array that a statement can reach, `c[t]` for `c[t, j]`, and the map to it."""
    free = {k for k, x in enumerate(operands) if is_deferred(x)}
    varies = [bool(index.variables or index.operands & free) for index in map.indices]
    own = tuple(pick(shape, varies))
    axes = iter(maps.axes(own))
    at = tuple(next(axes) if v else index for index, v in zip(map.indices, varies, strict=True))
    fixed = tuple(np.asarray(0) if k in free else x for k, x in enumerate(operands))
    within = IndexMap(map.shape, tuple(pick(map.indices, varies)), map.guards)
    return View(IndexMap(own, at), fixed), within
