"""Starts PyTorch and JAX in their modes, and finds the fastest."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from contenders import Workload
from machine import BUILD, SHARED, BenchmarkError, run

SCRIPTS = SHARED / "peers"
# What the peers have compiled stays from run to run.
CACHE = (BUILD / "bench-cache").resolve()
# Times over that of the best mode so far: above the first a trial ends early, below the second it is close.
HOPELESS, CLOSE = 1.5, 1.15
TRANSDUCERS = ("rnnt", "conformer")


@dataclass(frozen=True)
class Mode:
    framework: str
    execution: str
    tcmalloc: bool = True
    torchaudio: bool = False
    onednn: bool = False

    @property
    def name(self) -> str:
        extras = [extra for extra in ("torchaudio", "onednn", "tcmalloc") if getattr(self, extra)]
        return " + ".join([f"{self.framework}-{self.execution}", *extras])


class Peer:
    """A process that takes a step when it is asked to, and otherwise sleeps."""

    def __init__(self, mode: Mode, command: Sequence[object], environment: Mapping[str, str]) -> None:
        self.mode = mode
        self.reply: Any = {}  # The latest.
        self.messages = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.messages,
            text=True,
            env={**os.environ, **environment},
        )

    def ask(self, arguments: Sequence[object]) -> None:
        assert self.process.stdin
        assert self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(arguments), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            status = self.process.wait()
            self.messages.seek(0)
            raise BenchmarkError(f"{self.mode.name} ended with {status}:\n{self.messages.read()[-3000:]}")
        self.reply = json.loads(line)
        if self.mode.torchaudio and not self.reply["torchaudio"]:
            raise BenchmarkError("torchaudio's RNN-T loss does not load")

    def step(self, *arguments: object) -> float:
        """A step in which the peer compiled something is taken again."""
        before = self.reply.get("compilations")
        self.ask(arguments)
        if before is not None and self.reply["compilations"] != before:
            self.ask(arguments)
        return float(self.reply["seconds"])

    def stop(self) -> None:
        self.process.terminate()
        self.process.communicate()
        self.messages.close()


@dataclass(frozen=True)
class Peers:
    python: Path
    tcmalloc: str
    modes: list[Mode]

    def start(self, mode: Mode, script: Path, model: str, workload: Workload, **variables: str) -> Peer:
        arguments = [f"--{name}={value}" for name, value in vars(workload).items()]
        arguments += [f"--mode={mode.execution}"]
        if mode.framework == "torch" and model in TRANSDUCERS and not mode.torchaudio:
            arguments += ["--lattice"]
        return self.serve(mode, script, model, *arguments, **variables)

    def serve(
        self, mode: Mode, script: Path, *arguments: object, preload: str = "", **variables: str
    ) -> Peer:
        command = [self.python, "-B", Path(__file__).parent / "peer_server.py", script, *arguments]
        environment = {
            "PYTHONPATH": str(SCRIPTS),
            "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "torch"),
            "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),
            "LINEAR_BY_ONEDNN": "1" if mode.onednn else "",
            "LD_PRELOAD": f"{self.tcmalloc if mode.tcmalloc else ''} {preload}".strip(),
        }
        return Peer(mode, command, environment | variables)

    def needed_flops(self, model: str, workload: Workload) -> float:
        """Of the products and convolutions of a step that computes nothing twice, as PyTorch counts them."""
        sizes = [
            f"--batch={workload.batch}",
            f"--seconds={workload.seconds:g}",
            f"--tokens={workload.tokens}",
        ]
        count = CACHE / f"flops-{model}{''.join(sizes)}.json"
        if not count.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            count.write_text(
                run(self.python, "-B", SCRIPTS / "torch_step.py", model, "--flops", *sizes).output
            )
        return float(json.loads(count.read_text())["flops"])


@dataclass(frozen=True)
class Trial:
    seconds: float
    resident_bytes: int
    version: str


@dataclass
class Contest:
    """Tries modes on one model, and keeps the fastest two running."""

    model: str
    start: Callable[[Mode], Peer]  # Gives a peer that is warmed up.
    time: Callable[[Peer], float]
    trials: dict[Mode, Trial] = field(default_factory=dict)
    failures: list[Mode] = field(default_factory=list)
    leaders: list[Peer] = field(default_factory=list)

    def lag(self, seconds: float) -> float:
        return seconds / min([seconds, *(trial.seconds for trial in self.trials.values())])

    def enter(self, mode: Mode) -> None:
        try:
            peer = self.start(mode)
            seconds = self.time(peer)
            if self.lag(seconds) < HOPELESS:
                seconds = min(seconds, self.time(peer))
        except BenchmarkError as error:
            print(f"error: {self.model}: {error}", file=sys.stderr)
            self.failures.append(mode)
            return
        print(f"{self.model}, {mode.name}: {seconds:.3f} s", file=sys.stderr)
        self.trials[mode] = Trial(seconds, peer.reply["resident_bytes"], peer.reply["version"])
        self.leaders = sorted([*self.leaders, peer], key=lambda leader: self.trials[leader.mode].seconds)
        if len(self.leaders) > 2:
            self.leaders.pop().stop()

    def enter_extras(self, best: Mode, extras: list[str]) -> list[str]:
        """Adds each in turn, and keeps it if it helps. Gives those that are not well behind."""
        close = []
        for extra in extras:
            other = replace(best, onednn=True) if extra == "onednn" else replace(best, torchaudio=True)
            self.enter(other)
            if other not in self.trials:
                continue
            if self.trials[other].seconds < CLOSE * self.trials[best].seconds:
                close.append(extra)
            best = min(best, other, key=lambda mode: self.trials[mode].seconds)
        return close

    def run(self, modes: Sequence[Mode]) -> Peer:
        """Gives the fastest, which the caller stops.

        Every mode is tried with tcmalloc. The best of each framework is tried without it too, if it is close
        to the lead. PyTorch is also tried with oneDNN's products and, on a transducer, with torchaudio's
        loss. An extra that falls well behind in eager mode is not compiled.
        """
        extras = ["torchaudio", "onednn"] if self.model in TRANSDUCERS else ["onednn"]
        for mode in modes:
            self.enter(mode)
            if mode.framework == "torch" and mode in self.trials:
                extras = self.enter_extras(mode, extras)
        ranking = sorted(self.trials, key=lambda mode: self.trials[mode].seconds)
        for mode in {mode.framework: mode for mode in reversed(ranking)}.values():
            if self.lag(self.trials[mode].seconds) < CLOSE:
                self.enter(replace(mode, tcmalloc=False))
        if not self.leaders:
            raise BenchmarkError(f"no peer ran {self.model}")
        # The two ran at different times, so a close result is decided side by side.
        if len(self.leaders) == 2 and self.lag(self.trials[self.leaders[1].mode].seconds) < CLOSE:
            rematch = {leader: self.time(leader) for leader in self.leaders}
            self.leaders.sort(key=lambda leader: rematch[leader] + self.trials[leader.mode].seconds)
        for loser in self.leaders[1:]:
            loser.stop()
        return self.leaders[0]

    def figures(self) -> dict[str, Any]:
        return {mode.name: vars(trial) for mode, trial in self.trials.items()}
