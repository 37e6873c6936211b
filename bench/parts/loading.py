"""The input pipeline's share of a run on FLAC files."""

import re

from contenders import Workload, transcript_of
from machine import SHARED, BenchmarkError
from report import Report

from parts import Setup

BAR = 0.03
RECORDING = SHARED / "librispeech/audio/2033-164915-0001.flac"
RECORDING_SECONDS = 9


def measure(setup: Setup, report: Report) -> None:
    workload = Workload(setup.workload.batch, RECORDING_SECONDS, setup.workload.tokens, steps=6)
    manifest = setup.compiler.new_folder() / "speech.tsv"
    manifest.write_text(
        "PATH\tTRANSCRIPT\n" + f"{RECORDING}\t{transcript_of(workload.tokens)}\n" * workload.batch
    )
    # The input is the same for every model, so its share is largest beside the quickest step.
    model = min(setup.models, key=lambda model: setup.compiler.for_workload(model, workload).flops)
    profile = f"--profile={manifest.with_name('trace.json')}"
    run = setup.compiler.for_workload(model, workload).train(manifest, "--steps", workload.steps, profile)
    line = re.search(
        r"^Input: (\S+) ms/step of decoding.*, (\S+) ms/step of waiting", run.output, re.MULTILINE
    )
    if line is None:
        raise BenchmarkError("the profile does not say what the input costs")
    decoding, waiting, step = float(line[1]), float(line[2]), 1e3 * run.step_seconds
    report.figures[model] = {"decoding_ms": decoding, "waiting_ms": waiting, "step_ms": step}
    # Decoding counts in full, though it takes only one core.
    share = report.at_most("the input's share of a run", (decoding + waiting) / step, BAR, "{:.1%}")
    row = {"Model": model, "Step": f"{step:.0f}", "Decoding": f"{decoding:.1f}", "Waiting": f"{waiting:.1f}"}
    report.add_row("The input pipeline on FLAC files, in ms a step:", row | {"Share": share})
