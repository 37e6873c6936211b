"""Two small models that have learned the tones, as programs and libraries to ship."""

import functools
import json
import runpy
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from harness import CONFIGS, RATE, ROOT, STAPES, run

# Each is shipped under the name of its library.
MODELS = {"speech": ("conformer_ctc", "--buckets=1s"), "live": ("rnnt", "--buckets=1s", "--streaming")}
FORGETFUL = {"forgetful": ("causal_convolutions", "--buckets=1s", "--streaming")}
WINDOWED = {"windowed": ("rnnt", "--buckets=0.5s,1s")}
CLIENT = runpy.run_path(str(ROOT / "examples/client.py"))
LAST_TEXT = "bca a cbb"
Shipped = Callable[..., Path]


@pytest.fixture(scope="session")
def weights(compiled: Shipped, corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Shipped:
    @functools.cache
    def train(model: str) -> Path:
        out = tmp_path_factory.mktemp("run")
        run(
            compiled(model, "--buckets=1x9"),
            "train",
            "--data",
            corpus,
            "--out",
            out,
            "--steps=600",
            "--threads=1",
        )
        return out / "last.safetensors"

    return train


@pytest.fixture(scope="session")
def shipped(weights: Shipped, tmp_path_factory: pytest.TempPathFactory) -> Shipped:
    @functools.cache
    def ship(name: str, *options: str) -> Path:
        (model, *usual), out = (MODELS | FORGETFUL | WINDOWED)[name], tmp_path_factory.mktemp(name) / name
        run(
            STAPES,
            "compile",
            CONFIGS / f"{model}.yml",
            "--inference",
            "--weights",
            weights(model),
            "-o",
            out,
            *usual,
            *options,
        )
        return out

    return ship


@pytest.fixture
def recording(corpus: Path) -> Path:
    return corpus.parent / "8.wav"


@pytest.fixture
def pcm(recording: Path) -> bytes:
    return recording.read_bytes()[44:]


def pipe(data: bytes, *words: object, status: int = 0, **options: Any) -> str:
    """Gives the messages if it is meant to fail."""
    done = subprocess.run(
        [str(word) for word in words], input=data, capture_output=True, check=False, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stderr if status else done.stdout).decode()


def files_of(output: str) -> Any:
    return json.loads(output)["files"]


def assert_same_transcripts(ours: Any, theirs: Any) -> None:
    """Up to rounding."""
    for own, other in zip(ours, theirs, strict=True):
        assert (own["path"], own["tokens"], own["seconds"]) == (
            other["path"],
            other["tokens"],
            other["seconds"],
        )
        assert own["score"] == pytest.approx(other["score"], abs=2e-4)
        for key in ("words", "n_best"):
            assert own.get(key, []) == [pytest.approx(one, abs=2e-4) for one in other.get(key, [])]


def write_wave(path: Path, pcm: bytes, rate: int = RATE) -> Path:
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, rate, 0, "NONE", ""))
        audio.writeframes(pcm)
    return path


def pkg_config(*words: object) -> list[str]:
    return run("pkg-config", "--cflags", "--libs", *words).stdout.split()
