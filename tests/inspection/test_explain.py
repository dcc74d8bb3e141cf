"""`explain`: the report is true, and the user's text stays text."""

import ast
import re
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest

import indicial as ix


def energy(x):
    def pair(i, j):
        r2 = ix.sum(lambda k: (x[i, k] - x[j, k]) ** 2)
        return ix.where(i == j, 0.0, r2**-6 - r2**-3)

    return ix.sum(pair)


def section(report, title):
    return re.search(rf"^{title}.*?(?=\n\n|\Z)", str(report), re.DOTALL | re.MULTILINE)[0]


@pytest.fixture
def threads():
    before = ix.get_num_threads()
    yield ix.set_num_threads
    ix.set_num_threads(before)


def test_rules_are_nested_with_before_and_after():
    report = ix.explain(lambda x: ix.build(lambda i: ix.negative(-x[i])), np.ones(5))
    assert re.search(
        r"\n  build_to_bulk: test_explain.py:\d+\n    before  v0: f64\[5\] = build.*"
        r"\n    negative_gains_axis: [^\n]*"
        r"\n      before  v\d+: f64 = negative\(v\d+\)\n      after   v\d+: f64\[5\] = negative.*"
        r"\n  double_negation: [^\n]*"
        r"\n    before  v1: f64\[5\] = negative\(v0\)\n {12}v2: f64\[5\] = negative\(v1\)"
        r"\n    after   v0\n",
        section(report, "Rules") + "\n",
        re.DOTALL,
    )


def test_rules_that_fire_under_grad_are_shown_even_if_it_has_run_before():
    slopes, x = ix.jit(ix.grad(energy)), np.arange(15.0).reshape(5, 3)
    slopes(x)
    for _ in range(2):
        assert {"build_to_bulk", "gather_gains_axis"} <= set(ix.explain(slopes, x).rules)


@pytest.mark.parametrize("count", [1, 3])
def test_a_kernel_has_the_users_lines_its_vector_axis_threads_and_buffers(threads, count):
    threads(count)
    report = ix.explain(energy, np.ones((4096, 3)))
    kernel = max(section(report, "Kernels").split("\n  kernel")[1:], key=len).split("other lines")[
        0
    ]
    assert "r2 = ix.sum(lambda k: (x[i, k] - x[j, k]) ** 2)" in kernel
    assert "return ix.where(i == j, 0.0, r2**-6 - r2**-3)" in kernel
    axis, lanes = re.search(r"vector axis +(i\d+) in range\(\d+\), (\d+) lanes", kernel).groups()
    assert re.search(rf"for {axis} in range\(\d+\):  # {lanes} lanes", report.loops)
    assert f"<{lanes} x double>" in report.source
    assert ("3 threads" in kernel) == (count == 3)
    assert re.search(r"writes +out0: f64", kernel)


def test_an_operation_is_named_beside_its_lines():
    @ix.op("i k; k j => i j")
    def tropical(out, a, b):
        out.accumulate(ix.maximum, a + b)

    assert ", in tropical" in section(ix.explain(tropical, *np.ones((2, 9, 9))), "Kernels")


def test_a_forced_copy_is_blamed_on_its_line():
    def keeps_the_old(x):
        y = ix.sin(x)
        z = y.copy()
        z[0] = 1
        return y, z

    def in_place(x):
        x[0] = 1

    assert re.search(
        r"f64\[99\].*z\[0\] = 1", section(ix.explain(keeps_the_old, np.ones(99)), "Forced")
    )
    report = ix.explain(in_place, np.ones(99))
    assert section(report, "Forced") == "Forced copies: none"
    assert report.peak_bytes == 0


def test_peak_bytes_counts_results_and_scratch_but_no_fused_body():
    x = np.ones(100_000)
    assert ix.explain(ix.sin, x).peak_bytes == x.nbytes
    assert ix.explain(lambda x: ix.sum(ix.sin(x)), x).peak_bytes < 1000
    assert ix.explain(lambda x: ix.cumsum(x)[-1], x).peak_bytes >= x.nbytes
    atoms = np.ones((20_000, 3))
    assert atoms.nbytes <= ix.explain(ix.grad(energy), atoms).peak_bytes < 200 * atoms.nbytes


def test_nothing_is_run_or_allocated():
    def huge(x):
        x[0] = 5
        return ix.build(lambda i, j: x[i % 3] * j, (10**6, 10**6))

    x = np.ones(3)
    tracemalloc.start()
    report = ix.explain(huge, x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.peak_bytes >= 8 * 10**12 > 10**7 > peak
    assert "8.0 TB" in str(report)
    assert x[0] == 1


def test_the_loop_code_shows_loops_branches_tapes_checks_and_routines():
    def f(x, picks, *, scale):
        def step(y):
            return ix.cond(y[0] > 0, lambda: ix.sin(y) * y + 1, lambda: y * scale)

        y = ix.while_loop(lambda y: y.sum() < 1000, step, ix.sort(x))
        return ix.sum(lambda i: y[picks[i]])

    report = ix.explain(
        ix.grad(lambda *a, scale: f(*a, scale=scale)), np.ones(300), np.arange(40), scale=2.0
    )
    for wanted in (": break", "else:", "grow(", "check(-300 <= ", "= argsort(in0)"):
        assert wanted in report.loops
    assert re.search(r"tapes +t\d+: f64\[\*, 300\], 2.4 kB a step", section(report, "Peak memory"))
    ast.parse(re.sub(r"\*(?=[],])", "0", re.sub(r" \w+= ", " += ", report.loops)))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_html_is_collapsible_and_keeps_the_users_text_as_text():
    def f(x):
        return ix.sin(x)  # </pre><script>a &amp; b</script>

    f.__name__ = "<img src=x>"
    page = Page(ix.explain(f, np.ones(50))._repr_html_())
    assert {"details", "summary"} <= set(page.tags)
    assert not {"script", "img"} & set(page.tags)
    assert "# </pre><script>a &amp; b</script>" in page.text
    assert "<img src=x>" in page.text


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"(?s)no target 'abacus'.*test_explain.py.*'cpu'"):
        ix.explain(ix.sin, 1.0, target="abacus")
