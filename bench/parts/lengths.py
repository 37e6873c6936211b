"""Real lengths: the padding that buckets leave, and an epoch beside PyTorch with length-sorted batches."""

import csv
import random
from pathlib import Path

from contenders import write_manifest
from peers import Contest, Mode, Peer
from programs import REAL_LENGTHS, UPSTREAM
from report import Report

from parts import Setup, note_failures

PADDING_BARS = {8: 0.15, 16: 0.08}
EPOCH_BAR = 1.3
VOCABULARY = UPSTREAM / "examples/datasets/librispeech/sentencepiece/train_bpe_1000.model"

Batch = list[tuple[float, str]]  # Durations and transcripts.


def sample_batches(size: int, count: int) -> list[Batch]:
    """A small copy of a whole epoch: a random batch from each of `count` equal parts of the sorted rows.

    Sorting only a sample would give PyTorch more padding than it has in a whole epoch.
    """
    with REAL_LENGTHS.open(newline="") as lines:
        table = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = sorted((float(row["DURATION"]), row["TRANSCRIPT"]) for row in table)
    batches = [rows[end - size : end] for end in range(size, len(rows) + 1, size)]
    draw = random.Random(0)
    return [batches[int((part + draw.random()) * len(batches) / count)] for part in range(count)]


def time_batches(peer: Peer, batches: list[Batch]) -> float:
    return sum(peer.step(batch[-1][0], [transcript for _, transcript in batch]) for batch in batches)


def start_peer(setup: Setup, model: str, mode: Mode, batches: list[Batch]) -> Peer:
    script = Path(__file__).parents[1] / "torch_epoch.py"
    peer = setup.peers.start(mode, script, model, setup.workload, VOCABULARY=str(VOCABULARY))
    time_batches(peer, batches[:1])
    return peer


def measure_epoch(setup: Setup, report: Report, model: str) -> None:
    batches = sample_batches(setup.workload.batch, setup.epoch_batches)
    rows = [row for batch in batches for row in batch]
    # Its buckets are those of the whole data set, not the tighter ones that the sample would give.
    program = setup.compiler.for_real_lengths(model, setup.workload.batch)
    manifest = write_manifest(setup.compiler.new_folder(), rows)
    typical = [batches[len(batches) // 2]]
    contest = Contest(
        model, lambda mode: start_peer(setup, model, mode, batches), lambda peer: time_batches(peer, typical)
    )
    # JAX would compile each shape by itself.
    peer = contest.run([mode for mode in setup.peers.modes if mode.framework == "torch"])
    note_failures(report, contest)
    # PyTorch's heap grows once in an epoch, which so small a sample must not pay for.
    time_batches(peer, batches[-1:])
    theirs = time_batches(peer, batches[0::2])
    steps = program.train(manifest, "--epochs=1").steps
    theirs += time_batches(peer, batches[1::2])
    peer.stop()
    audio, ours = sum(seconds for seconds, _ in rows), sum(steps)
    report.figures[model] = {
        "audio_seconds": audio,
        "stapes_steps": steps,
        "peer": peer.mode.name,
        "peer_seconds": theirs,
        "ratio": theirs / ours,
        "trials": contest.figures(),
    }
    report.add_row(
        f"An epoch of {len(rows)} utterances ({audio:.0f} s of audio), in batches of {setup.workload.batch}:",
        {
            "Model": model,
            "stapes, s": f"{ours:.1f}",
            "Filler rows": str(len(steps) * setup.workload.batch - len(rows)),
            "Fastest mode": peer.mode.name,
            "PyTorch, s": f"{theirs:.1f}",
            "Ratio": report.at_least(f"{model}'s speed on real lengths", theirs / ours, EPOCH_BAR, "{:.2f}x"),
        },
    )


def measure(setup: Setup, report: Report) -> None:
    for count, bar in PADDING_BARS.items():
        # All four models have the same frames, and this one is planned soonest.
        plan = setup.compiler.plan(
            "deepspeech2", setup.workload.batch, f"--buckets={count}", "--data", REAL_LENGTHS
        )
        report.figures[f"padding_of_{count}_buckets"] = plan["padding"]
        padding = report.at_most(f"the padding of {count} buckets", plan["padding"], bar, "{:.1%}")
        report.add_row("Padding on LibriSpeech's dev-clean:", {"Buckets": str(count), "Frames": padding})
    for model in setup.models:
        if model.startswith("conformer"):
            measure_epoch(setup, report, model)
