"""Tests stapes's CUDA code on this machine's GPU, and times it beside PyTorch and JAX.

The exit status is 1 if a test or a run fails, or if a peer is faster. A peer that is not installed, or for
which no time is left, is named and is no failure.
"""

import argparse
import contextlib
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from contenders import PEER_MODES, Workload, write_batch
from machine import ROOT, SHARED
from report import format_table

PACK = ROOT.parent
CASES = [
    "rnnt",
    "conformer_transducer",
    "conformer_transducer_streaming",
    "conformer_ctc",
    "deepspeech2",
    "deepspeech2_uni",
]
MORE_CASES = ["contextnet", "jasper", "transformer_ctc", "transformer_transducer"]
BUCKETS = ["2.1x32", "4.7x71"]  # Those that conform.py compiles for.
SLACKS = {"f32": 1, "tf32": 10, "bf16": 100}
PARTS = ["ops", "conformance", "benchmark"]
OUT_OF_TIME = "out of time"
Command = Sequence[object]


@dataclass
class Check:
    deadline: float
    jobs: int
    passed: int = 0
    failed: int = 0

    def run(self, command: Command) -> subprocess.CompletedProcess[str]:
        """At the deadline it ends the command and its children, and gives OUT_OF_TIME as their messages."""
        words, seconds = [str(word) for word in command], self.deadline - time.monotonic()
        if seconds > 0:
            pipe = subprocess.PIPE
            with subprocess.Popen(
                words, stdout=pipe, stderr=pipe, text=True, start_new_session=True
            ) as child:
                try:
                    output, messages = child.communicate(timeout=seconds)
                    return subprocess.CompletedProcess(words, child.returncode, output, messages)
                except subprocess.TimeoutExpired:
                    pass
                finally:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(words, 1, "", OUT_OF_TIME)

    def fail(self, what: str, why: str, count: int = 1) -> None:
        print(f"FAIL  {what}: {why.strip()[-2000:]}", flush=True)
        self.failed += count

    def run_tests(self, commands: dict[str, Command]) -> None:
        """Each command ends its output with "N passed, N failed"."""
        with ThreadPoolExecutor(self.jobs) as pool:
            for name, done in zip(commands, pool.map(self.run, commands.values()), strict=True):
                words = done.stdout.split()[-4:]
                is_counted = words[1::2] == ["passed,", "failed"]
                self.passed += int(words[0]) if is_counted else 0
                if done.returncode == 0 and is_counted:
                    print(f"ok    {name}: {words[0]} passed", flush=True)
                else:
                    self.fail(name, done.stdout + done.stderr, max(int(words[2]), 1) if is_counted else 1)


def check_ops(check: Check) -> None:
    files = sorted(path for path in (PACK / "ops").rglob("*") if path.is_file())
    shares = range(check.jobs)
    check.run_tests({f"ops, share {n + 1}": [PACK / "replay", *files[n :: check.jobs]] for n in shares})


def check_conformance(check: Check, cases: list[str]) -> None:
    conform = [sys.executable, "-B", SHARED / "tools/conform.py", ROOT / "bench/gpu_precompiled.py"]
    commands: dict[str, Command] = {}
    for precision, slack in SLACKS.items():
        for case in cases:
            options = ["--slack", slack, "--", "--precision", precision]
            commands[f"{case} in {precision}"] = [*conform, SHARED / "conformance" / case, *options]
    check.run_tests(commands)


def time_stapes(check: Check, model: str, manifest: Path, steps: int) -> float | None:
    out = manifest.parent / model
    done = check.run(
        [PACK / "benchmark" / model, "train", "--data", manifest, "--out", out, "--steps", steps]
    )
    if done.returncode != 0:
        check.fail(f"{model}, stapes", done.stderr)
        return None
    metrics = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    (out / "last.safetensors").unlink()
    if any(step["gradient_norm"] is None for step in metrics):
        check.fail(f"{model}, stapes", "a gradient is not finite")
        return None
    check.passed += 1
    return float(statistics.median(step["step_seconds"] for step in metrics[1:]))


def time_peer(
    check: Check, options: argparse.Namespace, peer: str, model: str, load: Workload
) -> float | str:
    """Gives the seconds of a step, or why there are none."""
    framework, mode = peer.split("-")
    script = [options.python, "-B", SHARED / f"peers/{framework}_step.py", model, "--mode", mode]
    sizes = [f"--{name}={value}" for name, value in vars(load).items()]
    done = check.run([*script, *sizes, "--bf16", "--device", options.peer_device])
    if done.returncode == 0:
        return float(json.loads(done.stdout.splitlines()[-1])["step_s"])
    if done.stderr == OUT_OF_TIME:
        return OUT_OF_TIME
    if "ModuleNotFoundError" in done.stderr:
        print(f"{model}, {peer}: {done.stderr.splitlines()[-1]}", flush=True)
        return "not installed"
    check.fail(f"{model}, {peer}", done.stderr)
    return "failed"


def run_benchmark(check: Check, options: argparse.Namespace, models: list[str], load: Workload) -> None:
    """One run at a time, and the peers that take longest to compile last."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = write_batch(Path(folder), load)
        ours = {model: time_stapes(check, model, manifest, load.steps) for model in models}
    theirs = {
        peer: {model: time_peer(check, options, peer, model, load) for model in models}
        for peer in options.peers
    }
    rows = []
    for model, own in ours.items():
        times = {"stapes": own or "failed"} | {peer: theirs[peer][model] for peer in theirs}
        cells = {name: f"{t * 1000:.1f}" if isinstance(t, float) else str(t) for name, t in times.items()}
        best = min((t for peer in theirs if isinstance(t := times[peer], float)), default=math.inf)
        rows.append(
            {"Model": model, **cells, "Ratio": f"{best / own:.2f}x" if own and best < math.inf else "-"}
        )
        if own and best < own:
            check.fail(model, "a peer is faster")
    print(f"\nA step in bf16, in ms: {load.batch} utterances of {load.seconds:g} s and {load.tokens} tokens.")
    print(f"Ratio: the fastest peer's time over that of stapes.\n\n{format_table(rows)}\n")


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check/run", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--peers", nargs="*", choices=PEER_MODES, default=PEER_MODES[:3], help="default: %(default)s")
    add("--peer-device", choices=["cuda", "cpu"], default="cuda", help="default: %(default)s")
    add("--python", default=sys.executable, help="a Python that has the peers' frameworks; default: this one")
    add("--minutes", type=float, default=7.75, help="after which all is stopped; default: %(default)s")
    options = parser.parse_args()
    contents = json.loads((PACK / "contents.json").read_text())
    # Most of the tests' time goes to the driver's compiler, which takes one core for each program.
    check = Check(time.monotonic() + 60 * options.minutes, jobs=min(len(os.sched_getaffinity(0)), 18))
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(1 << 32))
    try:
        if "ops" in options.parts:
            check_ops(check)
        if "conformance" in options.parts:
            check_conformance(check, contents["cases"])
        if "benchmark" in options.parts:
            run_benchmark(check, options, contents["models"], Workload(**contents["workload"]))
    except OSError as error:
        check.fail("the check", str(error))
    print(f"{check.passed} passed, {check.failed} failed")
    return 1 if check.failed else 0


if __name__ == "__main__":
    sys.exit(main())
