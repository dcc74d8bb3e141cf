"""The same calls to `ix.nn` and `torch.nn.functional`. `pytest -s` prints the differences."""

import numpy as np
import pytest

import indicial as ix

torch = pytest.importorskip("torch")

IMAGES, ROWS = (2, 4, 9, 8), (5, 7)
CALLS = [
    ("relu", [ROWS], {}),
    ("sigmoid", [ROWS], {}),
    ("gelu", [ROWS], {}),
    ("gelu", [ROWS], {"approximate": "tanh"}),
    ("softmax", [IMAGES], {"dim": 1}),
    ("log_softmax", [ROWS], {"dim": 0}),
    ("linear", [IMAGES, (3, 8), (3,)], {}),
    ("layer_norm", [IMAGES], {"normalized_shape": (9, 8), "eps": 1e-3}),
    ("conv2d", [IMAGES, (6, 4, 3, 3), (6,)], {"padding": "same"}),
    (
        "conv2d",
        [IMAGES, (6, 2, 3, 2)],
        {"stride": (2, 1), "padding": 3, "dilation": 2, "groups": 2},
    ),
    ("max_pool2d", [IMAGES], {"kernel_size": 2}),
    ("max_pool2d", [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("max_pool2d", [IMAGES], {"kernel_size": 2, "padding": 1, "ceil_mode": True}),
    ("max_pool2d", [IMAGES], {"kernel_size": (2, 3), "stride": 1, "dilation": (3, 2)}),
]


def compare(name, ours, theirs):
    pairs = [(np.asarray(a), b.detach().numpy()) for a, b in zip(ours, theirs, strict=True)]
    for a, b in pairs:
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-12, strict=True)
    print(f"{name}: largest difference {max(abs(a - b).max() for a, b in pairs):.1e}")


def compare_with_gradients(name, ours, theirs, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = theirs(*tensors)
    seed = rng.normal(size=tuple(expected.shape))
    value, pullback = ix.vjp(ours, *arrays)
    gradients = torch.autograd.grad(expected, tensors, torch.tensor(seed))
    compare(name, [value, *pullback(seed)], [expected, *gradients])


@pytest.mark.parametrize(("name", "shapes", "options"), CALLS)
def test_functions(name, shapes, options):
    ours, theirs = (getattr(module, name) for module in (ix.nn, torch.nn.functional))
    calls = (lambda *xs, f=f: f(*xs, **options) for f in (ours, theirs))
    compare_with_gradients(name, *calls, shapes)


@pytest.mark.parametrize("weights", [(), (np.array([0.5, 2, 0, 1]),)], ids=["even", "weighted"])
@pytest.mark.parametrize("options", [{"ignore_index": -100}, {"label_smoothing": 0.1}])
def test_cross_entropy(options, weights):
    masked = options.get("ignore_index", ix.nn.MASKED_LABEL)
    labels = np.random.default_rng(1).choice([masked, 0, 1, 2, 3], (2, 9, 8))
    target, in_torch = torch.tensor(labels), options | {"ignore_index": masked}
    ours = lambda x: ix.nn.cross_entropy(x, labels, *weights, **options)
    tensors = target, *map(torch.tensor, weights)
    theirs = lambda x: torch.nn.functional.cross_entropy(x, *tensors, **in_torch)
    compare_with_gradients("cross_entropy", ours, theirs, [IMAGES])


@pytest.mark.parametrize(
    ("name", "torch_name", "settings"),
    [("sgd", "SGD", {"momentum": 0.9}), ("adam", "Adam", {"weight_decay": 0.01})],
)
def test_optimisers(name, torch_name, settings):
    x = np.random.default_rng(2).normal(size=ROWS)
    tensor = torch.tensor(x, requires_grad=True)
    ours = getattr(ix.optim, name)(0.05, **settings)
    theirs, state = getattr(torch.optim, torch_name)([tensor], 0.05, **settings), ours.init(x)
    for _ in range(20):
        x, state = ours.step(x, np.cos(x), state)
        tensor.grad = tensor.detach().cos()
        theirs.step()
    compare(name, [x], [tensor])
