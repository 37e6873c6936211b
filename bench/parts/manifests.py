"""A million rows of each kind of manifest; resuming deep into them; and the check of compressed audio."""

import shutil
import statistics
from pathlib import Path

from corpora import KINDS, ROWS, Corpus, write_lines, write_silence
from machine import Outcome, run
from report import Report, megabytes

from parts import Setup
from parts.loading import RECORDING, RECORDING_SECONDS

SECONDS_BAR, BYTES_BAR = 5, 300e6
RESUMING_BAR = 1.1  # Of a start's time: two runs of one command differ by nearly that.
CONFIG = Path(__file__).parents[1] / "smallest.yml"
DEEP_BATCH, DEEP_STEPS = 1000, 900
FLAC_ROWS = 4000


def compile_smallest(setup: Setup, *options: object) -> Path:
    program = setup.compiler.new_folder() / "program"
    run(setup.compiler.stapes, "compile", CONFIG, *options, "-o", program)
    return program


def train(program: Path, manifest: Path, out: Path, steps: int) -> Outcome:
    return run(program, "train", "--data", manifest, "--out", out, "--steps", steps)


def measure_kinds(setup: Setup, report: Report) -> None:
    corpus = Corpus(setup.compiler.new_folder())
    program = compile_smallest(setup, "--buckets=8x220,16x400,33x600")
    for kind, write in KINDS.items():
        manifest, out = write(corpus), setup.compiler.new_folder()
        outcomes = {
            "plan": run(setup.compiler.stapes, "plan", CONFIG, "--data", manifest),
            "data": run(setup.compiler.stapes, "data", CONFIG, "--data", manifest),
            "train": train(program, manifest, out, 1),
        }
        row = {"Manifest": kind}
        for command, outcome in outcomes.items():
            what, peak = f"`{command}` on {kind}", outcome.peak_resident_bytes
            report.figures[f"{kind}/{command}"] = {"seconds": outcome.seconds, "resident_bytes": peak}
            row[f"`{command}`, s"] = report.at_most(
                f"the time of {what}", outcome.seconds, SECONDS_BAR, "{:.1f}"
            )
            row[f"`{command}`, MB"] = report.at_most(
                f"the memory of {what}", peak / 1e6, BYTES_BAR / 1e6, "{:.0f}"
            )
        report.add_row("A million of LibriSpeech's rows, with WAV audio; `train` takes one step:", row)
        shutil.rmtree(out)
    shutil.rmtree(corpus.folder)


def measure_resuming(setup: Setup, report: Report) -> None:
    """The rows are very short, so that training gets deep into them in seconds."""
    folder = setup.compiler.new_folder()
    for index in range(DEEP_BATCH):
        write_silence(folder / f"{index}.wav", 0.03)
    for index in range(ROWS // DEEP_BATCH):  # So that no two rows have one path.
        (folder / str(index)).symlink_to(".")
    rows = (f"{row // DEEP_BATCH}/{row % DEEP_BATCH}.wav,a" for row in range(ROWS))
    manifest = write_lines(folder / "rows.csv", "path,text\n", rows)
    program = compile_smallest(setup, "--buckets=0.03x1", "--batch-size", DEEP_BATCH)
    train(program, manifest, folder / "deep", DEEP_STEPS)
    starts, resumes = [], []
    for turn in range(setup.rounds):
        starts.append(train(program, manifest, folder / f"new-{turn}", 1))
        resumes.append(train(program, manifest, folder / "deep", DEEP_STEPS + turn + 1))
    start, resume = (statistics.median(outcome.seconds for outcome in runs) for runs in (starts, resumes))
    report.figures["resuming"] = {"start_seconds": start, "resume_seconds": resume}
    report.add_row(
        f"One step on a million short rows, at the start and after {DEEP_BATCH * DEEP_STEPS:,} of them:",
        {
            "Start, s": f"{start:.2f}",
            "Resume, s": f"{resume:.2f}",
            "Ratio": report.at_most("resuming over starting", resume / start, RESUMING_BAR, "{:.2f}"),
            "Start, MB": megabytes(starts[0].peak_resident_bytes),
            "Resume, MB": megabytes(resumes[0].peak_resident_bytes),
        },
    )


def measure_compressed_audio(setup: Setup, report: Report) -> None:
    folder = setup.compiler.new_folder()
    for index in range(FLAC_ROWS):
        (folder / f"{index}.flac").symlink_to(RECORDING)
    manifest = write_lines(folder / "rows.csv", "path,text\n", (f"{row}.flac,a" for row in range(FLAC_ROWS)))
    program = compile_smallest(setup, f"--buckets={RECORDING_SECONDS}x1")
    first, second = (train(program, manifest, folder / "run", steps).seconds for steps in (1, 2))
    report.figures["flac"] = {"start_seconds": first, "resume_seconds": second}
    report.add_row(
        f"One step on {FLAC_ROWS:,} FLAC files of about {RECORDING_SECONDS} s:",
        {"Start, s": f"{first:.2f}", "Resume, s": f"{second:.2f}"},
    )


def measure(setup: Setup, report: Report) -> None:
    measure_kinds(setup, report)
    measure_resuming(setup, report)
    measure_compressed_audio(setup, report)
