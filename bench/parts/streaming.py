"""The full-size streaming models on one thread: what a chunk costs, after a second and after an hour."""

import array
import json
import math
import random
import re
import runpy
import statistics
import struct
import time
from pathlib import Path
from typing import Any

from contenders import RATE, noise
from machine import ROOT, run
from programs import example_options
from report import Report

from parts import Setup

EXAMPLES = {
    "rnnt": "transducer/rnnt/small",
    "conformer": "transducer/conformer/small-streaming",
    "conformer_ctc": "ctc/conformer/small-streaming",
    "deepspeech2": "ctc/deepspeech2/uni",
}
# It has each kind of state that might grow: attention's history, positions and convolutions' tails.
LONG_MODEL, LONG_BAR = "conformer_ctc", 1.1
CHUNKS_IN_A_ROUND = 15


def write_random_weights(model_text: str, path: Path) -> None:
    """For each variable of a model's text form. Statistics are 1, so that variances are positive."""
    draw, header, parts, offset = random.Random(0), {}, [], 0
    weights = array.array("f", (draw.uniform(-0.1, 0.1) for _ in range(100_003))).tobytes()
    for name, role, sizes in re.findall(r'variable name="(.+?)", role=(\w+) : f32\[(.*?)\]', model_text):
        if name in header:
            continue
        shape = json.loads(f"[{sizes}]")
        length, pattern = 4 * math.prod(shape), weights if role == "weight" else struct.pack("<f", 1)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [offset, offset + length]}
        # Equal tensors would be stored once, and so stay in the cache.
        start = 4 * len(header) % len(pattern)
        parts.append((pattern * (2 + length // len(pattern)))[start : start + length])
        offset += length
    text = json.dumps(header).encode()
    path.write_bytes(b"".join([struct.pack("<Q", len(text)), text, *parts]))


def compile_library(setup: Setup, model: str) -> Path:
    folder = setup.compiler.new_folder()
    options = [*example_options(EXAMPLES[model]), "--set=decoder_config.beam_width=0"]
    command = [setup.compiler.stapes, "compile", *options]
    write_random_weights(run(*command, "--inference", "--emit=model").output, folder / "weights")
    shipping = ("--weights", folder / "weights", "--emit=library", "--streaming", "--buckets=1s")
    run(*command, *shipping, "-o", folder / model, environment={"STAPES_CACHE": str(folder / "cache")})
    return folder / model / f"lib/lib{model}.so"


def open_recognizer(library: Path) -> Any:
    return runpy.run_path(str(ROOT / "examples/client.py"))["Recognizer"](library)


def time_chunk(recognizer: Any, after_seconds: float = 0) -> float:
    """Feeds that much noise, and times the next chunk. All the work is on this thread."""
    integers = array.array("h", noise())[: round(recognizer.info.chunk_seconds * RATE)]
    chunk = array.array("f", (integer / 32768 for integer in integers))
    for _ in range(math.ceil(after_seconds / recognizer.info.chunk_seconds)):
        recognizer.feed(chunk)
    start = time.thread_time()
    recognizer.feed(chunk)
    return time.thread_time() - start


def measure(setup: Setup, report: Report) -> None:
    for model in setup.models:
        with open_recognizer(compile_library(setup, model)) as recognizer:
            chunk, look_ahead = recognizer.info.chunk_seconds, recognizer.info.look_ahead_seconds
            seconds = statistics.median(
                time_chunk(recognizer) for _ in range(CHUNKS_IN_A_ROUND * setup.rounds)
            )
        report.figures[model] = {"chunk_seconds": chunk, "look_ahead_seconds": look_ahead, "seconds": seconds}
        row = {
            "Model": EXAMPLES[model],
            "Chunk, s": f"{chunk:g}",
            "Look-ahead, s": f"{look_ahead:g}",
            "A chunk takes, ms": f"{1000 * seconds:.1f}",
            "Real-time factor": f"{seconds / chunk:.3f}",
        }
        report.add_row("Streaming on one thread, with a greedy search:", row)


def measure_long_stream(setup: Setup, report: Report) -> None:
    """Two recognizers take turns, so that a change in the machine's speed meets both."""
    library, times = compile_library(setup, LONG_MODEL), []
    with open_recognizer(library) as young, open_recognizer(library) as old:
        time_chunk(old, after_seconds=3600)
        for _ in range(CHUNKS_IN_A_ROUND * setup.rounds):
            young.function("reset")(young.handle)
            times.append((time_chunk(young, after_seconds=1), time_chunk(old, after_seconds=1)))
    early, late = (statistics.median(column) for column in zip(*times, strict=True))
    report.figures |= {"after_a_second": early, "after_an_hour": late}
    ratio = report.at_most(
        "a chunk's time after an hour, over an early one's,", late / early, LONG_BAR, "{:.2f}x"
    )
    row = {"After a second": f"{1000 * early:.2f}", "After an hour": f"{1000 * late:.2f}", "Ratio": ratio}
    report.add_row(f"A chunk of {EXAMPLES[LONG_MODEL]}, in ms:", row)
