import os
from collections.abc import Iterator

import pytest

# XLA then compiles the StableHLO export several times faster. An empty value gives its defaults.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false "
    "--xla_cpu_parallel_codegen_split_count=1",
)
# Compiling is most of these tests' time. `optimized` is for those that check the code that users get.
os.environ.setdefault("STAPES_QUICK_COMPILE", "1")


@pytest.fixture
def optimized(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STAPES_QUICK_COMPILE", "0")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """One for the whole run, so that no kernel or program is compiled again in another process.

    $STAPES_TEST_CACHE names one that outlasts the run.
    """
    folder = tmp_path_factory.getbasetemp()
    own = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "kernels"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_CACHE", os.environ.get("STAPES_TEST_CACHE", str(own)))
        yield
