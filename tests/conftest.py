"""Makes the tests repeatable, and keeps them away from the user's disk cache."""

import collections
import gc
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

SAMPLED = 7  # `make test` takes one in so many of a sweep's cases. A prime mixes their parameters.


def pytest_configure(config):
    gc.set_threshold(50_000, 20, 20)  # At the defaults, collecting takes a tenth of the run.
    # Set before collection, because a test module may compile as it is imported.
    folder = tempfile.TemporaryDirectory(prefix="indicial-tests-")
    environment = pytest.MonkeyPatch()
    environment.setenv("INDICIAL_CACHE_DIR", folder.name)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(environment.undo)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[test := (item.path, item.originalname)] % SAMPLED:
                item.add_marker(pytest.mark.thorough)
            seen[test] += 1


@pytest.fixture(autouse=True, scope="module")
def older_objects_set_apart():
    """So that collecting garbage needn't go through all that earlier tests have cached."""
    gc.collect()
    gc.freeze()
