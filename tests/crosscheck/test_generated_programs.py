"""A short, seeded part of `make fuzz`, and the programs that have found faults."""

import pytest
from hypothesis import given, settings

from crosscheck.fuzz import (
    WAYS,
    check_against_loops,
    check_every_pipeline,
    check_for_a_range,
    check_optimism,
)
from crosscheck.programs import Case, cases

# Each program was shrunk from one that failed. Its name says what must hold.
SHRUNK = {
    "a tiled product keeps every term": """
def f(x, m, s, k, u):
    w = ix.build(lambda i, j: m[j % 2, j % 3], (6, 6))
    return ix.build(lambda i, j: ix.sum(lambda l: w[i, l] * w[l, j], 6), (6, 6)),
""",
    "what is lifted out of a product's loops is kept": """
def f(x, m, s, k, u):
    w = ix.build(lambda i, l: x[i % 3], (6, 6))
    return w @ ix.build(lambda l, j: m[l % 2, j % 3], (6, 37)),
""",
    "a recomputed product is tiled only once": """
def f(x, m, s, k, u):
    a = ix.build(lambda i, l: x[(i + l) % 3], (13, 17))
    b = ix.build(lambda l, j: m[l % 2, j % 3], (17, 37))
    return ix.tanh(a @ b / 9)[0, 0] * x[0],
""",
}


@settings(max_examples=20)
@given(cases())
def test_generated_programs_mean_their_plain_loops(case):
    check_against_loops(case)


@settings(max_examples=8)
@given(cases())
def test_generated_programs_mean_the_same_for_a_range_of_sizes(case):
    check_for_a_range(case)


@pytest.mark.thorough
@settings(max_examples=8)
@given(cases())
def test_generated_programs_start_again_where_they_must(case):
    check_optimism(case)


@pytest.mark.thorough
@settings(max_examples=3)
@given(cases())
def test_every_pipeline_agrees_on_generated_programs(case):
    check_every_pipeline(case)


@pytest.mark.parametrize("name", SHRUNK)
def test_shrunk_programs_mean_their_plain_loops(name):
    for way in WAYS:
        check_against_loops(Case(SHRUNK[name], 3, (2, 3), "f8"), way)
