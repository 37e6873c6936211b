"""Compiles the models with stapes, and times the programs."""

import json
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contenders import MODELS, Workload, write_batch
from machine import SHARED, Outcome, folder_in_memory, run

UPSTREAM = SHARED / "tfasr/v3"
REAL_LENGTHS = SHARED / "librispeech/dev-clean.tsv"


@dataclass(frozen=True)
class Training:
    steps: list[float]
    start_seconds: float  # From the launch to the beginning of step 1.
    resident_bytes: int
    output: str
    losses: list[float]

    @property
    def step_seconds(self) -> float:
        """The first step is left out, as it is for the peers."""
        return statistics.median(self.steps[1:])


@dataclass(frozen=True)
class Program:
    path: Path
    command: list[object]
    cache: Path
    cold_seconds: float
    plan: Any

    @property
    def flops(self) -> float:
        return float(self.plan["buckets"][0]["flops"])

    def compile_again(self) -> Outcome:
        return run(*self.command, environment={"STAPES_CACHE": str(self.cache)})

    def train(self, manifest: Path, *options: object, launcher: tuple[object, ...] = ()) -> Training:
        # Each run ends with a checkpoint, which is not timed, and which a disk takes seconds to write.
        with tempfile.TemporaryDirectory(dir=folder_in_memory()) as out:
            launched = time.time()
            outcome = run(*launcher, self.path, "train", "--data", manifest, "--out", out, *options)
            log = Path(out, "metrics.jsonl")
            lines = [json.loads(line) for line in log.read_text().splitlines()]
            steps, losses = ([line[key] for line in lines] for key in ("step_seconds", "loss"))
            # The log was last written at the end of the last step. What lies between steps counts as start.
            start_seconds = log.stat().st_mtime - launched - sum(steps)
        return Training(steps, start_seconds, outcome.peak_resident_bytes, outcome.output, losses)


def example_options(example: str) -> list[object]:
    return [Path(__file__).parent / "upstream.yml.j2", f"--var=repodir={UPSTREAM}", f"--var=model={example}"]


def model_options(model: str, batch: int, *options: object) -> list[object]:
    config = example_options(MODELS[model])
    plain = ["--set=learning_config.ga_steps=1", "--set=learning_config.callbacks=[]"]
    return [*config, f"--batch-size={batch}", *plain, "--json", *options]


@dataclass
class Compiler:
    """Compiles each program once, with an empty cache."""

    stapes: Path
    folder: Path
    programs: dict[tuple[object, ...], Program] = field(default_factory=dict)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def compile_cold(self, name: str, *options: object) -> Program:
        """The options must have --json."""
        folder = self.new_folder()
        command = [self.stapes, "compile", *options, "-o", folder / name]
        cold = run(*command, environment={"STAPES_CACHE": str(folder / "cache")})
        return Program(folder / name, command, folder / "cache", cold.seconds, json.loads(cold.output))

    def compile(self, model: str, batch: int, *options: object) -> Program:
        key = (model, batch, *options)
        if key not in self.programs:
            self.programs[key] = self.compile_cold(model, *model_options(model, batch, *options))
        return self.programs[key]

    def for_workload(self, model: str, workload: Workload) -> Program:
        return self.compile(model, workload.batch, f"--buckets={workload.seconds:g}x{workload.tokens}")

    def for_real_lengths(self, model: str, batch: int) -> Program:
        return self.compile(model, batch, "--buckets=8", "--data", REAL_LENGTHS)

    def plan(self, model: str, batch: int, *options: object) -> Any:
        return json.loads(run(self.stapes, "plan", *model_options(model, batch, *options)).output)

    def time(self, model: str, workload: Workload, *options: object) -> Training:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            manifest = write_batch(Path(folder), workload)
            return self.for_workload(model, workload).train(manifest, "--steps", workload.steps, *options)
