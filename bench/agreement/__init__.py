"""Holds pretrained models against transformers. A family has a module, and a script for the peer."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from machine import BUILD, SHARED, BenchmarkError, run
from parts import Setup

Row = tuple[Path, str]  # Audio and transcript.

# The recordings come without transcripts. These are model-labelled, and serve only to make them rows.
LIBRISPEECH = {
    "1089-134691-0000": "he could wait no longer",
    "2033-164915-0001": "then she threw herself upon him and he gathered her to his bosom "
    "and the twain fell down in a fainting fit",
}


def download(setup: Setup, name: str) -> Path:
    """Gives the folder of a model of the hub, which is kept between runs."""
    folder = BUILD / "bench-cache/models" / name.rpartition("/")[2]
    if not (folder / "model.safetensors").exists():
        script = (
            "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], "
            "allow_patterns=['*.json', '*.txt', '*.safetensors'])"
        )
        run(setup.peers.python, "-c", script, name, folder)
    return folder


def read_an4(part: str) -> list[tuple[Row, float]]:
    """With each row's seconds."""
    lines = [line.split("\t") for line in (SHARED / f"an4/{part}.tsv").read_text().splitlines()[1:]]
    return [((SHARED / "an4" / path, text), float(seconds)) for path, seconds, text in lines]


def test_rows() -> list[Row]:
    recordings = [(SHARED / f"librispeech/audio/{name}.flac", text) for name, text in LIBRISPEECH.items()]
    return [row for row, _ in read_an4("dev")] + recordings


def equal_rows(count: int, least_seconds: float) -> list[Row]:
    """Of AN4's training set, whose lengths are whole tenths of a second."""
    rows = read_an4("train")
    lengths = Counter(seconds for _, seconds in rows)
    chosen = min(seconds for seconds, found in lengths.items() if found >= count and seconds >= least_seconds)
    return [row for row, seconds in rows if seconds == chosen][:count]


def write_rows(path: Path, rows: list[Row]) -> Path:
    path.write_text("PATH\tTRANSCRIPT\n" + "".join(f"{audio}\t{text}\n" for audio, text in rows))
    return path


def ask(setup: Setup, script: str, *words: object) -> Any:
    """Runs one of this folder's scripts, which print JSON."""
    environment = {"OMP_NUM_THREADS": str(setup.threads), "LD_PRELOAD": setup.peers.tcmalloc}
    return json.loads(
        run(setup.peers.python, Path(__file__).parent / script, *words, environment=environment).output
    )


def largest_relative_difference(ours: list[float], theirs: list[float]) -> float:
    differences = [abs(left - right) / abs(right) for left, right in zip(ours, theirs, strict=True)]
    return math.inf if any(map(math.isnan, differences)) else max(differences)


def compile_model(setup: Setup, config: Path, *options: object) -> Path:
    program = setup.compiler.new_folder() / "program"
    cache = {"STAPES_CACHE": str(setup.compiler.folder / "agreement-cache")}
    run(setup.compiler.stapes, "compile", config, *options, "-o", program, environment=cache)
    return program


def evaluate(program: Path, manifest: Path, *options: object) -> Any:
    return json.loads(run(program, "eval", "--data", manifest, "--json", *options).output)


def check_ptxas(setup: Setup, config: Path, *options: object) -> None:
    program = compile_model(setup, config, "--target=cuda", "--arch=sm_80", "--precision=bf16", *options)
    with program.open("rb") as file:
        if b"cuda/sm_80\0" not in file.read(1 << 27):  # The weights come last.
            raise BenchmarkError("the CUDA program has no cubin: is ptxas on PATH?")
