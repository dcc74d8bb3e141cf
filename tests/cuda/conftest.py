"""A test that takes `gpu` runs twice: on the emulator, and on a real card if there is one."""

import os
import shutil

import pytest

from cuda.emulator import Emulator
from indicial.backends.cuda import card as cards


@pytest.fixture
def card():
    try:
        return cards.card(0)
    except (ImportError, RuntimeError):
        if os.environ.get("INDICIAL_TEST_GPU") == "1":
            raise
        pytest.skip("needs CuPy and a GPU")


@pytest.fixture
def emulator(monkeypatch):
    if shutil.which("g++") is None:
        pytest.skip("needs g++")
    device = Emulator()
    monkeypatch.setattr(cards, "card", lambda number: device)
    yield device
    device.check_fences()


@pytest.fixture(params=["emulator", "card"])
def gpu(request):
    return request.getfixturevalue(request.param)
