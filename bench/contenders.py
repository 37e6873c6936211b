"""One training step, as stapes and each peer run it."""

import json
import random
import statistics
import struct
import tempfile
import wave
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from machine import SHARED, run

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


@dataclass(frozen=True)
class Round:
    step_seconds: float  # The median of the steps after the first.
    peak_resident_bytes: int


@dataclass(frozen=True)
class Program:
    path: Path
    flops: float
    planned_bytes: int
    cold_compile_seconds: float
    cached_compile_seconds: float


def write_batch(folder: Path, workload: Workload) -> Path:
    """A manifest whose rows fill the bucket, with noise as loud as the peers'."""
    noise, count = random.Random(0), round(workload.seconds * RATE)
    # Each of these words is one token.
    transcript = " ".join(islice(cycle(["the", "and", "of", "to"]), workload.tokens))
    lines = ["PATH\tTRANSCRIPT\n"]
    for row in range(workload.batch):
        with wave.open(str(folder / f"{row}.wav"), "wb") as audio:
            audio.setparams((1, 2, RATE, 0, "NONE", ""))
            audio.writeframes(
                struct.pack(f"<{count}h", *(round(noise.gauss(0, 0.05 * 2**15)) for _ in range(count)))
            )
        lines.append(f"{row}.wav\t{transcript}\n")
    manifest = folder / "batch.tsv"
    manifest.write_text("".join(lines))
    return manifest


def compile_model(stapes: Path, model: str, workload: Workload, folder: Path) -> Program:
    """Compiles twice: with an empty kernel cache, and with what that leaves in it."""
    path = folder / model
    command = [stapes, "compile", Path(__file__).parent / "upstream.yml.j2", "-o", path, "--json"]
    command += [f"--var=repodir={SHARED / 'tfasr/v3'}", f"--var=model={MODELS[model]}"]
    command += [f"--buckets={workload.seconds:g}x{workload.tokens}", f"--batch-size={workload.batch}"]
    command += ["--set=learning_config.ga_steps=1"]
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        cold, cached = (run(*command, environment={"STAPES_CACHE": cache}) for _ in range(2))
    plan = json.loads(cold.output)
    return Program(path, plan["buckets"][0]["flops"], plan["peak_bytes"], cold.seconds, cached.seconds)


def time_program(program: Program, manifest: Path, workload: Workload) -> Round:
    with tempfile.TemporaryDirectory(dir=manifest.parent) as out:
        outcome = run(program.path, "train", "--data", manifest, "--out", out, "--steps", workload.steps)
        lines = Path(out, "metrics.jsonl").read_text().splitlines()
    later_steps = [json.loads(line)["step_seconds"] for line in lines[1:]]
    return Round(statistics.median(later_steps), outcome.peak_resident_bytes)


@dataclass
class Peer:
    python: Path
    framework: str
    mode: str
    preload: str | None
    version: str | None = None  # Known once it has run.

    @property
    def name(self) -> str:
        return f"{self.framework}-{self.mode}" + ("+tcmalloc" if self.preload else "")

    def time(self, model: str, workload: Workload) -> Round:
        options = [f"--{name}={value}" for name, value in vars(workload).items()]
        script = SHARED / f"peers/{self.framework}_step.py"
        environment = {"LD_PRELOAD": self.preload} if self.preload else {}
        outcome = run(
            self.python, "-B", script, model, "--mode", self.mode, *options, environment=environment
        )
        report = json.loads(outcome.output.splitlines()[-1])
        self.version = report["version"]
        # Its own figure, which leaves out the compilers that it starts.
        return Round(report["step_s"], report["peak_rss_mb"] * 2**20)
