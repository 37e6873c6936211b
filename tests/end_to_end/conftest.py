import functools
import os
import runpy
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import CONFIGS, ROOT, STAPES, TRANSCRIPTS, run, write_manifest
from shipping import pcm, recording, shipped, weights  # noqa: F401 (These are fixtures.)


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder beside the repository that holds TensorFlowASR's configs and results, and real speech."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("there is no ../shared")
    return folder


@pytest.fixture
def conform(shared: Path) -> Callable[..., None]:
    """Holds the compiler against one of TensorFlowASR's recorded cases, in conform.py's buckets.

    Compiling is most of the cost, so a test may name `only` one of them. $STAPES_ALL_TARGETS runs both.
    """
    script = runpy.run_path(str(shared / "tools/conform.py"))
    buckets = dict(zip(("tight", "roomy"), script["BUCKETS"], strict=True))

    def check(case: str, *options: str, slack: float = 1, only: str | None = None) -> None:
        for name in buckets if only is None or "STAPES_ALL_TARGETS" in os.environ else [only]:
            script["check"](
                STAPES, shared / "conformance" / case, ["--buckets", buckets[name], *options], slack
            )

    return check


@pytest.fixture(scope="session")
def corpus(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A manifest of nine rows, from 0.1 to 0.9 s."""
    return write_manifest(tmp_path_factory.mktemp("corpus"), zip(TRANSCRIPTS, TRANSCRIPTS, strict=True))


@pytest.fixture(scope="session")
def compiled(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Gives the program for a model in configs/ and some options, and compiles each just once."""

    @functools.cache
    def compile_model(model: str, *options: str) -> Path:
        program = tmp_path_factory.mktemp(model) / "program"
        run(STAPES, "compile", CONFIGS / f"{model}.yml", "-o", program, *options)
        return program

    return compile_model


@pytest.fixture(params=["conformer_ctc", "conformer_transducer", "deepspeech2", "rnnt"])
def model(request: pytest.FixtureRequest) -> str:
    return request.param
