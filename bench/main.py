"""Times a training step of TensorFlowASR's full-size models, in stapes and its peers by turns.

A time is the median over the rounds of each round's median step, the first step aside.
The exit status is 1 if a peer is faster on any model, or if a run fails.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import machine
from contenders import MODELS, PEER_MODES, Peer, Round, Workload, compile_model, time_program, write_batch
from report import Figures, format_report, summarize_model


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--peers", nargs="+", choices=PEER_MODES, default=PEER_MODES[:1], help="default: torch-eager")
    add("--tcmalloc", action="store_true", help="run each peer with tcmalloc too")
    add("--peak", action="store_true", help="measure the machine's arithmetic peak, and give the share of it")
    add(
        "--python",
        type=Path,
        help="a Python that has the peers' frameworks; default: install them under build/",
    )
    add("--stapes", type=Path, help="the compiler to measure; default: run scripts/build")
    add("--json", type=Path, metavar="FILE", help="also write every figure there")
    add("--rounds", type=at_least(1), default=3, help="default: %(default)s")
    add("--steps", type=at_least(2), default=6, help="in a round, the first included; default: %(default)s")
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


def prepare_peers(options: argparse.Namespace) -> list[Peer]:
    modes = [name.split("-") for name in dict.fromkeys(options.peers)]
    python = options.python or machine.install_frameworks({framework for framework, _ in modes})
    if "torch-compile" in options.peers and not options.python:
        machine.call_script_function("install_packages", "g++", "python3-dev")
    preloads = [None, machine.install_tcmalloc()] if options.tcmalloc else [None]
    return [Peer(python, framework, mode, preload) for framework, mode in modes for preload in preloads]


def announce(model: str, contender: str, result: Round) -> Round:
    print(f"{model}, {contender}: {result.step_seconds:.3f} s", file=sys.stderr)
    return result


def measure(options: argparse.Namespace, folder: Path) -> Figures:
    if not (machine.SHARED / "peers").is_dir():
        raise machine.BenchmarkError(f"the peers and upstream's configs must be in {machine.SHARED}")
    stapes = options.stapes.resolve() if options.stapes else machine.build_stapes()
    peers = prepare_peers(options)
    machine.confine(options.threads)
    peak_gflops = machine.measure_peak_gflops(folder) if options.peak else None
    workload = Workload(options.batch, options.seconds, options.tokens, options.steps)
    manifest = write_batch(folder, workload)
    models = {}
    for model in dict.fromkeys(options.models):
        program = compile_model(stapes, model, workload, folder)
        ours: list[Round] = []
        theirs: dict[str, list[Round]] = {peer.name: [] for peer in peers}
        # By turns, so that a change in the machine's speed falls on all alike.
        for _ in range(options.rounds):
            ours.append(announce(model, "stapes", time_program(program, manifest, workload)))
            for peer in peers:
                theirs[peer.name].append(announce(model, peer.name, peer.time(model, workload)))
        models[model] = summarize_model(program, ours, theirs, peak_gflops)
    return {
        "processor": machine.processor_name(),
        "threads": options.threads,
        "peak_gflops": peak_gflops,
        "versions": {peer.framework: peer.version for peer in peers},
        **vars(workload),
        "models": models,
    }


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as folder:
            report = measure(options, Path(folder))
        print(format_report(report))
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    except (machine.BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    slower = [model for model, figures in report["models"].items() if figures["ratio"] < 1]
    if slower:
        print(f"error: a peer is faster on {', '.join(slower)}", file=sys.stderr)
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
