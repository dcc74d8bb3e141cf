"""`vmap` and `checkpoint`: a function as the body of a `build`, and of a call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optree

from indicial.errors import ShapeError, error
from indicial.frontend import trees
from indicial.frontend.bodies import Leaves, fused
from indicial.frontend.closures import call_wrapped
from indicial.frontend.derivatives import passed
from indicial.frontend.handle import exported, value_of, wrap
from indicial.frontend.notation import static_size
from indicial.frontend.scope import entered
from indicial.frontend.transformed import transform
from indicial.ir.builder import stage
from indicial.ir.core import Closure, Value, bind, pick
from indicial.primitives import indexing
from indicial.primitives.control import build, counter_like
from indicial.transforms.analysis import dependent_outputs
from indicial.transforms.prune import run_only, unchecked


def _axes_for(axes: Any, tree: Any, name: str) -> list[int | None]:
    """An axis for each leaf of `tree`, of which `axes` is a prefix."""
    prefix, structure = trees.flatten(axes, none_is_leaf=True)
    if not all(axis is None or hasattr(axis, "__index__") for axis in prefix):
        raise error(TypeError, f"`{name}` is {axes!r}.", "Give an int or None for each value.")
    try:
        subtrees = structure.flatten_up_to(tree)
    except ValueError:
        cause = f"`{name}` is {axes}, which doesn't match {optree.tree_structure(tree)}."
        raise error(ValueError, cause, "Give an int, None, or one entry for each value.") from None
    pairs = zip(prefix, subtrees, strict=True)
    return [axis for axis, subtree in pairs for _ in trees.flatten(subtree)[0]]


def _checked_axis(axis: int, rank: int, name: str) -> int:
    if not -rank <= axis < rank:
        cause = f"`{name}` names axis {axis} of a value with {rank} axes."
        raise error(ShapeError, cause, "Use None for a value that isn't mapped.")
    return axis % rank


@transform
def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that applies `fun` along an axis of its arguments. None leaves one unmapped."""

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves = trees.flatten((args, kwargs))[0]
        positional = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        axes = _axes_for(positional, args, "in_axes") + _axes_for(0, kwargs, "in_axes")
        values = {k: value_of(leaves[k]) for k, axis in enumerate(axes) if axis is not None}
        along = {k: _checked_axis(axes[k] or 0, len(x.shape), "in_axes") for k, x in values.items()}
        sizes = {x.shape[along[k]] for k, x in values.items()}
        sizes |= set() if axis_size is None else {static_size(axis_size)}
        if len(sizes) != 1:
            cause = f"`vmap` needs one size for its axis, and has {sorted(sizes) or 'none'}."
            raise error(
                ShapeError, cause, "Map over axes of equal size, and give None for the rest."
            )
        leading = trees.relabelled((args, kwargs), [(axis, 0) for axis in axes])
        structure = trees.flatten(leading)[1]
        found: list[Leaves] = []
        places: list[int | None] = []

        def body(i: Value) -> list[Value]:
            with entered("body"):
                rows = {k: wrap(indexing.take(x, i, along[k])) for k, x in values.items()}
                own = (rows[k] if k in rows else passed(x) for k, x in enumerate(leaves))
                own_args, own_kwargs = structure.unflatten(own)
                found.append(Leaves(call_wrapped(fun, *own_args, **own_kwargs)))
            return found[0].values

        def work() -> list[Value]:
            (size,) = sizes
            closure = stage(body, [counter_like(np.asarray(size))])
            template = found[0].around([0] * len(found[0].values))
            places.extend(_axes_for(out_axes, template, "out_axes"))
            of_arrays = pick(places, found[0].is_array)
            once = iter(_unmapped(closure, of_arrays) if None in of_arrays else ())
            results = bind(build, closure.captured, body=closure.region, shape=(size,))
            pairs = zip(results, of_arrays, strict=True)
            return [next(once) if axis is None else _moved(x, axis) for x, axis in pairs]

        results = [exported(x) for x in fused(work)]
        return trees.relabelled(found[0].around(results), [(0, place) for place in places])

    return mapped


def _unmapped(body: Closure, places: list[int | None]) -> list[Value]:
    """The results that have no axis. They are worked out apart, since the batch may be empty."""
    varies = dependent_outputs(body.region, (True,) + (False,) * len(body.captured))
    if None in pick(places, varies):
        cause = "`out_axes` is None for a result that depends on a mapped argument."
        raise error(ValueError, cause, "Give that result an axis.")
    wanted = tuple(axis is None for axis in places)
    return run_only(unchecked(body.region), wanted, [np.asarray(0), *body.captured])


def _moved(x: Value, axis: int) -> Value:
    order = list(range(1, len(x.shape)))
    order.insert(_checked_axis(axis, len(x.shape), "out_axes"), 0)
    return indexing.permute(x, order)


@transform
def checkpoint(
    fun: Callable[..., Any], *, prevent_cse: bool = True, static_argnums: Any = ()
) -> Callable[..., Any]:
    """`fun`, except that reverse mode keeps only its arguments and computes the rest again.

    With `prevent_cse=False` the compiler may share that work with the forward pass. Python ints
    and strings are static as they are, so `static_argnums` changes nothing.
    """

    def recomputed(*args: Any, **kwargs: Any) -> Any:
        found: list[Leaves] = []

        def work() -> list[Value]:
            with entered("body"):
                found.append(Leaves(call_wrapped(fun, *passed(args), **passed(kwargs))))
            return found[0].values

        results = fused(work, kept=prevent_cse)
        return found[0].returned(results)

    return recomputed
