"""`examples/tomography.py`, against SciPy's sparse matrices."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import sparse

import indicial as ix

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tomography.py"))
csr_product = EXAMPLE["csr_product"]


@pytest.fixture
def matrix():
    """Its rows are empty, full and in between. The last is empty, so it starts past the end."""
    rng = np.random.default_rng(0)
    density = np.array([0, 1, 0.5, 0, 0.1, 0.8, 0.3, 1, 0.2, 0.6, 0])[:, None]
    return sparse.csr_array(rng.normal(size=(11, 17)) * (rng.random((11, 17)) < density))


@pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "jit"])
def test_the_product_and_its_slopes(run, matrix):
    x = np.linspace(-1, 2, 17)

    def loss(values, x):
        return ix.sum(ix.sin(csr_product(values, matrix.indices, matrix.indptr, x)))

    value, (by_values, by_x) = run(ix.value_and_grad(loss, (0, 1)))(matrix.data, x)
    by_rows, entries = np.cos(matrix @ x), matrix.tocoo()
    np.testing.assert_allclose(value, np.sin(matrix @ x).sum(), rtol=1e-12)
    np.testing.assert_allclose(by_values, by_rows[entries.row] * x[entries.col], rtol=1e-12)
    np.testing.assert_allclose(by_x, matrix.T @ by_rows, rtol=1e-12)


def test_a_column_out_of_range_is_an_index_error(matrix):
    with pytest.raises(IndexError):
        ix.jit(csr_product)(matrix.data, matrix.indices, matrix.indptr, np.ones(16))


def test_the_object_is_recovered(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    EXAMPLE["main"]()
    error = capsys.readouterr().out.splitlines()[1].split()[-1]
    assert float(error) < 0.1 * EXAMPLE["phantom"]().std()
    assert imread("tomography.png").std() > 0.05
