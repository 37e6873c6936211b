"""Runs stapes and the programs that it compiles, and makes audio for them."""

import json
import os
import subprocess
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()
CONFIGS = Path(__file__).parent / "configs"

RATE = 8000
TONES = {"a": 500, "b": 1200, "c": 2100, " ": 3000}  # Hertz.
TRANSCRIPTS = ["a", "cb", "bb", "abc", "ca b", "b aac", "ab ca c", "cc ba ab", "bca a cbb"]

unsanitized = pytest.mark.skipif(
    "-fsanitize" in (STAPES.parents[1] / "lib/stapes/link-arguments").read_text(),
    reason="a sanitizer brings its own libraries and memory, needs /proc, and cannot be loaded into Python",
)


def run(*words: object, status: int = 0, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def evaluate(program: Path, data: Path, weights: Path, *options: str) -> Any:
    return json.loads(run(program, "eval", "--data", data, "--weights", weights, "--json", *options).stdout)


def read_metrics(out: Path) -> list[dict[str, float]]:
    """A run's log, less the one field that does not repeat."""
    steps = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    return [{key: value for key, value in step.items() if key != "step_seconds"} for step in steps]


def write_tones(path: Path, text: str) -> None:
    """Stands in for speech: each character is a tone of 50 to 90 ms and a pause, over faint noise."""
    random = np.random.default_rng(list(text.encode()))
    parts = []
    for character in text:
        times = np.arange(random.integers(400, 720)) / RATE
        parts += [0.4 * np.sin(2 * np.pi * TONES[character] * times), np.zeros(240)]
    signal = np.concatenate(parts)
    signal += 0.01 * random.standard_normal(len(signal))
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        audio.writeframes((signal * 32767).astype("<i2").tobytes())


def write_manifest(folder: Path, rows: Iterable[tuple[str, str]]) -> Path:
    """Each row is what its audio holds and what its transcript says. The audio is 0.wav, 1.wav and so on."""
    lines = ["PATH\tTRANSCRIPT\n"]
    for index, (heard, written) in enumerate(rows):
        write_tones(folder / f"{index}.wav", heard)
        lines.append(f"{index}.wav\t{written}\n")
    manifest = folder / "rows.tsv"
    manifest.write_text("".join(lines), encoding="utf-8")
    return manifest
