"""facebook/wav2vec2-base-960h: its tokens, five steps of fine-tuning, an export, and its code for a GPU."""

import json
import shutil
import statistics
from pathlib import Path
from typing import Any

from machine import run
from parts import Setup
from report import Report

from agreement import (
    ask,
    check_ptxas,
    compile_model,
    download,
    equal_rows,
    evaluate,
    largest_relative_difference,
    test_rows,
    write_rows,
)
from agreement.tuning import WITHOUT_RANDOMNESS, as_config

CAPTION = "wav2vec2-base-960h beside transformers, in f32:"
SCRIPT, TIE, BATCH = "wav2vec2_in_transformers.py", 1e-3, 4
TUNING = {
    "config": WITHOUT_RANDOMNESS,
    "steps": 5,
    "learning_rate": 1e-5,
    "warmup_steps": 0,
    "total_steps": 10,
    "weight_decay": 0.01,
    "clip": 1,
}


def note(report: Report, what: str, result: str) -> None:
    report.add_row(CAPTION, {"What": what, "Result": result})
    report.figures[f"wav2vec2: {what}"] = result


def note_count(report: Report, what: str, sames: list[bool]) -> None:
    note(report, what, report.judge(what, f"{sum(sames)} of {len(sames)}", "all", all(sames)))


def compare_tokens(setup: Setup, report: Report, model: Path, batched: Path, manifest: Path) -> None:
    theirs, ours = ask(setup, SCRIPT, "score", model, manifest), evaluate(batched, manifest)
    pairs = list(zip(ours["utterances"], theirs, strict=True))
    sames = [mine["tokens"] == other["tokens"] for mine, other in pairs]
    note(report, "Rows with the same tokens", f"{sum(sames)} of {len(sames)}")
    excused = [same or other["least_margin"] < TIE for same, other in zip(sames, theirs, strict=True)]
    note_count(report, "The same, or with two logits within 1e-3", excused)
    alone = evaluate(compile_model(setup, model, "--buckets=3x60,9x150", "--batch-size=1"), manifest)
    rows = zip(ours["utterances"], alone["utterances"], strict=True)
    note_count(
        report,
        "Rows with the same tokens alone, in another bucket",
        [left["tokens"] == right["tokens"] for left, right in rows],
    )


def compare_tuning(setup: Setup, report: Report, model: Path, title: str, settings: dict[str, Any]) -> Path:
    """Gives the folder that has the config and the run."""
    folder = setup.compiler.new_folder()
    manifest = write_rows(folder / "rows.tsv", equal_rows(BATCH, 4))
    (folder / "config.yml").write_text(json.dumps(as_config(model, settings)))
    program = compile_model(
        setup, folder / "config.yml", "--data", manifest, "--buckets=1", "--batch-size", BATCH
    )
    run(program, "train", "--data", manifest, "--out", folder, "--steps", settings["steps"])
    ours = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    theirs = ask(setup, SCRIPT, "train", model, manifest, json.dumps(settings))
    losses = [[step["loss"] for step in steps] for steps in (ours, theirs)]
    what = f"{title}: largest relative difference of five losses"
    note(report, what, report.at_most(what, largest_relative_difference(*losses), 1e-3, "{:.1e}"))
    if "freeze" not in settings:
        # These steps amplify rounding, so f64 shows whose a difference is.
        exact = ask(setup, SCRIPT, "train", model, manifest, json.dumps(settings | {"dtype": "float64"}))
        own, peers = (largest_relative_difference(some, [step["loss"] for step in exact]) for some in losses)
        what = f"{title}: the same, from transformers' in f64"
        note(report, what, report.at_most(what, own, 1e-3, "{:.1e}"))
        note(report, f"{title}: transformers' own in f32, from those", f"{peers:.1e}")
    note(report, f"{title}: first and last loss", f"{losses[0][0]:.3f} and {losses[0][-1]:.3f}")
    mine = statistics.median(step["step_seconds"] for step in ours[1:])
    other = statistics.median(step["seconds"] for step in theirs[1:])
    ratio = report.at_least(f"{title}: speed beside PyTorch", other / mine, 1, "{:.2f}x")
    note(report, f"{title}: seconds a step, and PyTorch's", f"{mine:.2f} and {other:.2f}: {ratio}")
    return folder


def compare_export(setup: Setup, report: Report, tuned: Path, batched: Path, manifest: Path) -> None:
    weights, exported = tuned / "last.safetensors", tuned / "exported"
    run(setup.compiler.stapes, "export", tuned / "config.yml", weights, "-o", exported)
    ours = evaluate(batched, manifest, "--weights", weights)["utterances"]
    pairs = zip(ours, ask(setup, SCRIPT, "score", exported, manifest), strict=True)
    note_count(
        report,
        "Rows with the same text from the export",
        [mine["text"] == other["text"] for mine, other in pairs],
    )


def measure(setup: Setup, report: Report) -> None:
    model = download(setup, "facebook/wav2vec2-base-960h")
    manifest = write_rows(setup.compiler.new_folder() / "test.tsv", test_rows())
    batched = compile_model(setup, model, "--data", manifest, "--buckets=3", "--batch-size", BATCH)
    compare_tokens(setup, report, model, batched, manifest)
    shutil.rmtree(compare_tuning(setup, report, model, "All weights", TUNING))
    tuned = compare_tuning(
        setup, report, model, "Frozen convolutions", {**TUNING, "freeze": ["feature_extractor"]}
    )
    compare_export(setup, report, tuned, batched, manifest)
    check_ptxas(setup, model, "--buckets=8x150")
    note(report, "ptxas accepts its code for sm_80", "yes")
