"""Each test gets a fresh context of the stand-in driver, with default settings."""

import os
from collections.abc import Iterator

import pytest
from stand_in import Gpu


@pytest.fixture
def gpu(monkeypatch: pytest.MonkeyPatch) -> Iterator[Gpu]:
    for name in [name for name in os.environ if name.startswith("STAPES_GPU_")]:
        monkeypatch.delenv(name)
    device = Gpu()
    yield device
    device.close()
