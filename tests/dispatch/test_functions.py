"""Every registered function against NumPy, compiled and batched, and against finite differences."""

import inspect

import numpy as np
import optree
import pytest
from numpy.testing import assert_allclose

import indicial as ix
from dispatch.numpy_calls import INPUTS, SHAPED_BY_DATA, TABLES
from indicial.frontend.arrays import protocols
from indicial.frontend.arrays.array import operations

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::DeprecationWarning", "ignore:'where' used without 'out'"
)
CALLS = [call for table in TABLES.values() for call in table] + SHAPED_BY_DATA
FLOATS = {name: x for name, x in INPUTS.items() if x.dtype == np.float64}
_random = np.random.default_rng(0)
DIRECTION, STEP = {name: _random.normal(size=x.shape) for name, x in FLOATS.items()}, 1e-6


def called(call, inputs):
    return call(*(inputs[name] for name in inspect.signature(call).parameters))


def results(call, inputs):
    return optree.tree_leaves(called(call, inputs))


def nesting(tree):
    """Lists and tuples are told apart, since they mean different things as an index."""
    if not isinstance(tree, list | tuple):
        return None
    return isinstance(tree, list), getattr(tree, "_fields", ()), list(map(nesting, tree))


def line_of(call):
    return f"line{call.__code__.co_firstlineno}"


def check_values(call, actual):
    for ours, theirs in zip(actual, map(np.asarray, results(call, INPUTS)), strict=True):
        tolerance = {2: 4e-3, 4: 1e-5}.get(theirs.itemsize, 1e-11)
        assert_allclose(ours, theirs, tolerance, tolerance, err_msg=line_of(call), strict=True)


@pytest.mark.parametrize("table", TABLES)
def test_compiled(table):
    compiled = ix.jit(lambda inputs: [results(call, inputs) for call in TABLES[table]])
    for call, actual in zip(TABLES[table], compiled(INPUTS), strict=True):
        check_values(call, actual)


@pytest.mark.sweep
@pytest.mark.parametrize("table", TABLES)
def test_batched(table):
    """The other member of the batch has other floats, so that a mix-up between them shows."""
    batch = {name: np.stack([1.25 * x if name in FLOATS else x, x]) for name, x in INPUTS.items()}
    for call in TABLES[table]:
        found = ix.vmap(lambda inputs: called(call, inputs))(batch)
        check_values(call, [x[1] for x in optree.tree_leaves(found)])
        assert nesting(found) == nesting(called(call, INPUTS)), line_of(call)


def projection(call):
    """A random projection of the call's finite float64 results, with those results."""
    random = np.random.default_rng(1)
    expected = [np.asarray(x) for x in results(call, INPUTS)]
    weights = {k: random.normal(size=x.shape) for k, x in enumerate(expected) if x.dtype == float}

    def projected(floats, xp=ix):
        found = results(call, {name: xp.asarray(x) for name, x in (INPUTS | floats).items()})
        terms = (xp.where(abs(expected[k]) < 1e300, found[k], 0) * w for k, w in weights.items())
        return sum((term.sum() for term in terms), 0.0), found

    return projected


def moved(distance):
    return {name: np.asarray(x + distance * DIRECTION[name]) for name, x in FLOATS.items()}


def check_slope(call, gradient):
    ahead, behind = (projection(call)(moved(step), np)[0] for step in (STEP, -STEP))
    slope = sum(np.sum(gradient[name] * DIRECTION[name]) for name in FLOATS)
    assert_allclose(slope, (ahead - behind) / (2 * STEP), 1e-6, 1e-6, err_msg=line_of(call))


@pytest.mark.sweep
@pytest.mark.parametrize("call", CALLS, ids=line_of)
def test_differentiated_twice(call):
    slopes = ix.grad(projection(call), has_aux=True)
    gradient, actual = slopes(FLOATS)
    check_values(call, actual)
    check_slope(call, gradient)
    ahead, behind = slopes(moved(STEP))[0], slopes(moved(-STEP))[0]
    _, curvatures = ix.jvp(lambda floats: slopes(floats)[0], (FLOATS,), (DIRECTION,))
    for name, found in curvatures.items():
        assert_allclose(found, (ahead[name] - behind[name]) / (2 * STEP), 1e-5, 1e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("table", TABLES)
def test_compiled_gradients(table):
    slopes = [ix.grad(projection(call), has_aux=True) for call in TABLES[table]]
    gradients = ix.jit(lambda floats: [f(floats)[0] for f in slopes])(FLOATS)
    for call, gradient in zip(TABLES[table], gradients, strict=True):
        check_slope(call, gradient)


def test_the_table_covers_the_registry(monkeypatch):
    reached, call_function = set(), protocols.call_function

    def recorded(function, args, kwargs):
        reached.add(function)
        return call_function(function, args, kwargs)

    monkeypatch.setattr(operations, "call_function", recorded)
    for call in CALLS:
        results(call, {name: ix.asarray(x) for name, x in INPUTS.items()})
    missed = map(protocols.public_name, protocols.FUNCTIONS.keys() - reached)
    assert not {name for name in missed if not name.startswith("scipy.")}  # Those have their own.
    assert len(protocols.FUNCTIONS) >= 200
