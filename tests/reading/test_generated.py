"""A quick run of `fuzz`."""

import pytest

from reading.fuzz import check_seed


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore:The first call is slow")
@pytest.mark.parametrize("seed", range(48))
def test_a_generated_program_means_what_it_does_in_python(seed):
    check_seed(seed)
