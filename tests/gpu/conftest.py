"""Each test gets a fresh context of the stand-in driver, with default settings."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from stand_in import LIBRARY, Gpu


@pytest.fixture(scope="session")
def loadable() -> None:
    if re.search(rb"__(asan_|tsan_|ubsan_)", LIBRARY.read_bytes()) and "LD_PRELOAD" not in os.environ:
        pytest.skip("Python can load a sanitized driver only with the sanitizer's library in LD_PRELOAD")


@pytest.fixture
def gpu(loadable: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[Gpu]:
    for name in [name for name in os.environ if name.startswith("STAPES_GPU_")]:
        monkeypatch.delenv(name)
    device = Gpu()
    yield device
    device.close()


@pytest.fixture
def report(gpu: Gpu, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Callable[[], Any]:
    """Turns counting on. Calling it releases the context, and gives the launched kernel's counts."""
    path = tmp_path / "counts.json"
    monkeypatch.setenv("STAPES_GPU_COUNTERS", str(path))
    gpu.call("cuInit", 0)

    def read() -> Any:
        gpu.close()
        return next(kernel for kernel in json.loads(path.read_text())["kernels"] if kernel["launches"])

    return read
