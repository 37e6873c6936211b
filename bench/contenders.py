"""What stapes and its peers are given to do: the models, and made-up batches."""

import functools
import random
import struct
import wave
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

# The peers' names for TensorFlowASR's full-size examples.
MODELS = {
    "rnnt": "transducer/rnnt/small",
    "conformer": "transducer/conformer/small",
    "conformer_ctc": "ctc/conformer/small",
    "deepspeech2": "ctc/deepspeech2/base",
}
PEER_MODES = ["torch-eager", "torch-compile", "jax-jit", "jax-unrolled"]
RATE = 16000


@dataclass(frozen=True)
class Workload:
    batch: int
    seconds: float
    tokens: int
    steps: int


@functools.cache
def noise() -> bytes:
    """As loud as the peers'."""
    draw, count = random.Random(0), 100_003
    return struct.pack(f"<{count}h", *(round(draw.gauss(0, 0.05 * 2**15)) for _ in range(count)))


def write_manifest(folder: Path, rows: Iterable[tuple[float, str]]) -> Path:
    """Each row is a duration and a transcript, and gets noise for its audio."""
    lines = ["PATH\tTRANSCRIPT\n"]
    for row, (seconds, transcript) in enumerate(rows):
        start, size = 2000 * row % len(noise()), 2 * round(seconds * RATE)
        with wave.open(str(folder / f"{row}.wav"), "wb") as audio:
            audio.setparams((1, 2, RATE, 0, "NONE", ""))
            audio.writeframes((noise() * (2 + size // len(noise())))[start : start + size])
        lines.append(f"{row}.wav\t{transcript}\n")
    manifest = folder / "batch.tsv"
    manifest.write_text("".join(lines))
    return manifest


def transcript_of(tokens: int) -> str:
    # Each of these words is one token.
    return " ".join(islice(cycle(["the", "and", "of", "to"]), tokens))


def write_batch(folder: Path, workload: Workload) -> Path:
    """A manifest whose rows fill the bucket."""
    return write_manifest(folder, [(workload.seconds, transcript_of(workload.tokens))] * workload.batch)
