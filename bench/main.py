"""Measures stapes on TensorFlowASR's full-size models, beside PyTorch and JAX, against the project's bars.

It prints Markdown tables. The exit status is 1 if a bar is missed or a run fails.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import machine
from contenders import MODELS, PEER_MODES, Workload
from parts import (
    Setup,
    agreement,
    batches,
    checking,
    compiling,
    configs,
    decoding,
    growth,
    inference,
    lengths,
    loading,
    manifests,
    replicas,
    step,
    streaming,
    tensor2tensor,
    threads,
    transducer,
    whisper,
    whisper_tuning,
)
from peers import Mode, Peers
from programs import Compiler
from report import Report

PARTS = {
    "step": step.measure,
    "lengths": lengths.measure,
    "compile": compiling.measure,
    "check": checking.measure,
    "threads": threads.measure,
    "replicas": replicas.measure,
    "input": loading.measure,
    "manifests": manifests.measure,
    "growth": growth.measure,
    "transducer": transducer.measure,
    "configs": configs.measure,
    "decoding": decoding.measure,
    "inference": inference.measure,
    "batches": batches.measure,
    "streaming": streaming.measure,
    "long-stream": streaming.measure_long_stream,
    "agreement": agreement.measure,
    "tensor2tensor": tensor2tensor.measure,
    "whisper": whisper.measure,
    "whisper-tuning": whisper_tuning.measure,
}
PARTS_WITH_PEERS = {"step", "lengths", "inference", "agreement", "whisper", "whisper-tuning"}


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--peers", nargs="+", choices=PEER_MODES, default=PEER_MODES[:3], help="default: %(default)s")
    add(
        "--python",
        type=Path,
        help="a Python that has the peers' packages; default: install them under build/",
    )
    add("--stapes", type=Path, help="the compiler to measure; default: run scripts/build")
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    add("--rounds", type=at_least(1), default=3, help="default: %(default)s")
    add("--steps", type=at_least(1), default=2, help="timed in a round; default: %(default)s")
    add("--epoch-batches", type=at_least(2), default=12, help="of real lengths; default: %(default)s")
    add("--batch", type=at_least(1), default=4, help="default: %(default)s")
    add("--seconds", type=float, default=8, help="of an utterance; default: %(default)s")
    add("--tokens", type=at_least(1), default=32, help="of an utterance; default: %(default)s")
    add("--threads", type=at_least(1), default=len(os.sched_getaffinity(0)), help="default: every CPU")
    options = parser.parse_args()
    if not 0 < options.seconds <= 3600:
        parser.error("--seconds must be above 0 and at most 3600")
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        parser.error(f"--json cannot write '{options.json}'")
    return options


def prepare_peers(options: argparse.Namespace) -> Peers:
    if PARTS_WITH_PEERS.isdisjoint(options.parts):
        return Peers(Path(), "", [])
    modes = [Mode(*name.partition("-")[::2]) for name in dict.fromkeys(options.peers)]
    # PyTorch also counts the arithmetic.
    frameworks = {"torch", *(mode.framework for mode in modes)}
    if "inference" in options.parts:
        frameworks.add("onnxruntime")
    if not {"agreement", "whisper", "whisper-tuning"}.isdisjoint(options.parts):
        frameworks.add("transformers")
    if "whisper" in options.parts:
        frameworks.add("whisper")
        # whisper.cpp's tiled products, which are off by default.
        os.environ["CMAKE_ARGS"] = "-DGGML_LLAMAFILE=ON"
    if ("torch-compile" in options.peers or "whisper" in frameworks) and not options.python:
        machine.call_script_function("install_packages", "g++", "python3-dev")
    python = options.python or machine.install_frameworks(frameworks)
    return Peers(python, machine.install_tcmalloc(), modes)


def prepare(options: argparse.Namespace, folder: Path) -> Setup:
    if not (machine.SHARED / "peers").is_dir():
        raise machine.BenchmarkError(f"the peers and upstream's configs must be in {machine.SHARED}")
    stapes = options.stapes.resolve() if options.stapes else machine.build_stapes()
    peers = prepare_peers(options)
    machine.confine(options.threads)
    workload = Workload(options.batch, options.seconds, options.tokens, 1 + options.steps)
    models = list(dict.fromkeys(options.models))
    return Setup(
        Compiler(stapes, folder),
        peers,
        models,
        workload,
        options.rounds,
        options.epoch_batches,
        options.threads,
        machine.measure_peak_gflops(folder, options.threads),
    )


def run_part(setup: Setup, name: str) -> Report:
    """A failure keeps what was measured before it, and the other parts go on."""
    report, start = Report(), time.perf_counter()
    try:
        PARTS[name](setup, report)
    except (machine.BenchmarkError, OSError, LookupError, ValueError) as error:
        # The last two come of output that is not as expected.
        print(f"error: {type(error).__name__}: {error}", file=sys.stderr)
        report.misses.append(f"the part '{name}' did not finish")
    print(f"the part '{name}' took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return report


def measure(options: argparse.Namespace, folder: Path) -> list[str]:
    """Gives the misses."""
    setup = prepare(options, folder)
    misses: list[str] = []
    figures: dict[str, Any] = {
        "processor": machine.processor_name(),
        "threads": setup.threads,
        "peak_gflops": setup.peak_gflops,
        **vars(setup.workload),
        "misses": misses,
        "parts": {},
    }
    heading = "{processor}, {threads} threads, peak {peak_gflops:.0f} GFLOP/s. "
    print(
        (heading + "A batch is {batch} utterances of {seconds:g} s and {tokens} tokens.\n").format(**figures)
    )
    for name in dict.fromkeys(options.parts):
        report = run_part(setup, name)
        print(report.markdown(), end="", flush=True)
        misses += report.misses
        figures["parts"][name] = report.figures
        if options.json:
            options.json.write_text(json.dumps(figures, indent=2) + "\n")
    return misses


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as folder:
            errors = measure(options, Path(folder))
    except (machine.BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        errors = [str(error)]
    for message in errors:
        print(f"error: {message}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
