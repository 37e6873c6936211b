"""The Conformer CTC as it is shipped: its speed at batch 1 beside the peers', its start, and its memory."""

import json
import runpy
import statistics
import subprocess
import time
import wave
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contenders import RATE, Workload, noise
from machine import ROOT, run
from peers import SCRIPTS, Contest, Mode, Peer
from programs import model_options
from report import Report, megabytes

from parts import Setup, note_failures

MODEL, PEER_SCRIPT = "conformer_ctc", Path(__file__).parents[1] / "inference_peer.py"
MODES = [
    Mode("onnxruntime", "optimized"),
    *(Mode("torch", mode) for mode in ("eager", "compile")),
]
# In the default buckets, the first fills one and the others are among the worst fits.
LENGTHS = (2, 8, 20)
SPEED_BAR, START_BAR_MS, GROWTH_BAR = 1.3, 50, 0.1
RUNS_IN_A_ROUND = 7


@dataclass(frozen=True)
class Shipped:
    program: Path
    library: Path
    buckets: list[float]


def write_noise(path: Path, seconds: int) -> Path:
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        for left in range(2 * seconds * RATE, 0, -len(noise())):
            audio.writeframes(noise()[:left])
    return path


def ship(setup: Setup, report: Report, folder: Path) -> Shipped:
    weights = folder / "weights.safetensors"
    environment = {"PYTHONPATH": str(SCRIPTS), "PEER_FILE": str(weights)}
    run(setup.peers.python, "-B", PEER_SCRIPT, MODEL, "--mode=weights", environment=environment)
    # The peers decode greedily.
    options = model_options(
        MODEL, 1, "--inference", "--weights", weights, "--set=decoder_config.beam_width=0"
    )
    command, cache = [setup.compiler.stapes, "compile", *options], {"STAPES_CACHE": str(folder / "cache")}
    cold = run(*command, "-o", folder / "program", environment=cache)
    run(*command, "--emit=library", "-o", folder / "ctc", environment=cache)
    buckets = [bucket["seconds"] for bucket in json.loads(cold.output)["buckets"]]
    size = (folder / "program").stat().st_size
    report.figures |= {"compile_seconds": cold.seconds, "program_bytes": size}
    row = {
        "Buckets": str(len(buckets)),
        "Cold compile, s": f"{cold.seconds:.1f}",
        "Program, MB": megabytes(size),
    }
    report.add_row("The Conformer CTC, compiled with --inference:", row)
    return Shipped(folder / "program", folder / "ctc/lib/libctc.so", buckets)


def milliseconds_to_exit(program: Path, samples: bytes) -> float:
    times = []
    for _ in range(11):
        start = time.perf_counter()
        subprocess.run(
            [program, "transcribe", "--raw=s16le", "-"], input=samples, capture_output=True, check=True
        )
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def measure_start(report: Report, program: Path) -> None:
    """A program that has read its input's end was ready for it. The second figure shows what it put off."""
    ready, answered = milliseconds_to_exit(program, b""), milliseconds_to_exit(program, noise()[: 2 * RATE])
    report.figures |= {"ready_ms": ready, "first_second_ms": answered}
    row = {
        "No audio": report.at_most(
            "the start of the inference program, in ms,", ready, START_BAR_MS, "{:.1f}"
        )
    }
    report.add_row("From its launch to its exit, in ms:", row | {"A second of audio": f"{answered:.1f}"})


def measure_memory(report: Report, program: Path, folder: Path) -> None:
    minute, hour = (
        run(program, "transcribe", "--format=json", write_noise(folder / "long.wav", seconds))
        for seconds in (60, 3600)
    )
    sizes = minute.peak_resident_bytes, hour.peak_resident_bytes
    report.figures |= {"minute_bytes": sizes[0], "hour_bytes": sizes[1], "hour_seconds": hour.seconds}
    growth = report.at_most(
        "the memory for an hour, over a minute's,", sizes[1] / sizes[0] - 1, GROWTH_BAR, "{:.1%}"
    )
    row = {"A minute, MB": megabytes(sizes[0]), "An hour, MB": megabytes(sizes[1]), "Growth": growth}
    report.add_row("Its peak resident memory:", row | {"The hour takes, s": f"{hour.seconds:.0f}"})


def time_peer(peer: Peer) -> float:
    seconds = statistics.median(peer.step() for _ in range(RUNS_IN_A_ROUND))
    time.sleep(0.2)  # Until its threads have stopped spinning.
    return seconds


def time_stapes(recognizer: Any, samples: Any) -> float:
    times = []
    for _ in range(RUNS_IN_A_ROUND):
        start = time.perf_counter()
        recognizer.transcribe(samples)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_speed(setup: Setup, report: Report, shipped: Shipped, seconds: int) -> None:
    audio = write_noise(shipped.program.with_name(f"{seconds}.wav"), seconds)
    client = runpy.run_path(str(ROOT / "examples/client.py"))
    samples, name = client["read_wav"](audio, RATE), f"{seconds} s"
    with client["Recognizer"](shipped.library, client["Options"](threads=setup.threads)) as recognizer:
        tokens = [token.id for token in recognizer.transcribe(samples).tokens]

        def start(mode: Mode) -> Peer:
            peer = setup.peers.start(
                mode, PEER_SCRIPT, MODEL, Workload(1, seconds, 1, 1), PEER_FILE=str(audio)
            )
            time_peer(peer)
            if peer.reply["tokens"] != tokens:
                report.misses.append(f"{mode.name} and stapes give other tokens on {name}")
            return peer

        contest = Contest(name, start, time_peer)
        compiles = Mode("torch", "compile") in setup.peers.modes
        peer = contest.run([mode for mode in MODES if compiles or mode.execution != "compile"])
        note_failures(report, contest)
        rounds = [(time_stapes(recognizer, samples), time_peer(peer)) for _ in range(3 * setup.rounds)]
        peer.stop()
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    report.figures[name] = {"rounds": rounds, "peer": peer.mode.name, "trials": contest.figures()}
    row = {
        "Audio": name,
        "Bucket, s": f"{min(bucket for bucket in shipped.buckets if bucket >= seconds):.2f}",
        "stapes": f"{1000 * ours:.1f}",
        "Fastest peer": peer.mode.name,
        "Its time": f"{1000 * theirs:.1f}",
        "Ratio": report.at_least(
            f"the speed on {name} over the fastest peer's", theirs / ours, SPEED_BAR, "{:.2f}x"
        ),
    }
    report.add_row("One recording, in ms, as the median of the rounds:", row)
    for mode, trial in contest.trials.items():
        row = {
            "Audio": name,
            "Mode": mode.name,
            "Version": trial.version,
            "ms": f"{1000 * trial.seconds:.1f}",
        }
        report.add_row("The peers' trials at inference:", row)


def measure(setup: Setup, report: Report) -> None:
    folder = setup.compiler.new_folder()
    shipped = ship(setup, report, folder)
    measure_start(report, shipped.program)
    measure_memory(report, shipped.program, folder)
    for seconds in LENGTHS:
        measure_speed(setup, report, shipped, seconds)
