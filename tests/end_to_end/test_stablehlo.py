"""XLA runs exported models, through examples/stablehlo, and gives TensorFlowASR's numbers and our own."""

import json
import os
import re
import sys
from collections.abc import Callable
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from gpu_check import CASES, MORE_CASES, SLACKS
from harness import CONFIGS, ROOT, STAPES, evaluate, read_metrics, run, write_manifest
from safetensors.numpy import load_file
from test_repeatability import RANDOM_TRAINING, TWO_BUCKETS

TINY = ROOT / "tests/models/configs"
RUNS_ALL = "STAPES_ALL_TARGETS" in os.environ
SHARE = [(case, "f32") for case in ("rnnt", "conformer_ctc", "deepspeech2")]
ALL = [(case, "f32") for case in CASES + MORE_CASES] + [(case, "bf16") for case in CASES]


@pytest.fixture
def example() -> Any:
    import train  # Only the process that runs these tests pays for importing jax.

    return train


def export_model(folder: Path, config: Path, *options: str) -> Path:
    run(STAPES, "compile", config, "--emit=stablehlo", *options, "-o", folder / "model.mlir")
    assert "custom_call" not in (folder / "model.mlir").read_text()
    return folder / "model.mlir"


@pytest.mark.parametrize(("case", "precision"), ALL if RUNS_ALL else SHARE)
def test_losses_are_upstreams(example: Any, shared: Path, tmp_path: Path, case: str, precision: str) -> None:
    """The bucket leaves padding and a filler row. The tolerances are conform.py's."""
    folder, slack = shared / "conformance" / case, SLACKS[precision]
    want = json.loads((folder / "expected.json").read_text())
    options = ("--buckets=2.1x32", "--batch-size=4", "--precision", precision)
    export = example.Export(export_model(tmp_path, folder / "config.yml", *options))
    run(STAPES, "import", folder / "config.yml", folder / "model.weights.h5", "-o", tmp_path / "weights")

    def batches(manifest: str) -> Any:
        rows = example.read_rows(folder.parent / manifest, export.facts)
        return example.make_batches(rows, export)

    def score() -> Any:
        ((_, batch),) = batches("eval.tsv")
        return export.step("evaluate")(state, *batch)

    state = load_file(tmp_path / "weights")
    if RUNS_ALL:
        before = score()
        assert list(before["losses"]) == pytest.approx(want["eval"]["loss"], rel=2e-4 * slack)
        tokens = [list(row[row > 0]) for row in np.array(before["tokens"])]
        assert slack > 1 or tokens == want["eval"]["tokens"]
    step = export.step("train")
    for argument, (element, shape) in zip(step.arguments, step.types, strict=True):
        if argument["stapes.role"] == "slot":
            state[argument["stapes.name"]] = np.zeros(shape, element)
    steps = list(example.train(export, state, batches("train.tsv"), 0, range(5)))
    for field in ("loss", "total_loss"):
        assert [step[field] for step in steps] == pytest.approx(want["train"][field], rel=2e-3 * slack)
    if RUNS_ALL:
        assert list(score()["losses"]) == pytest.approx(want["train"]["eval_loss_after"], rel=5e-3 * slack)


@pytest.mark.parametrize("model", ["conformer_transducer", "rnnt", "deepspeech2"][0 if RUNS_ALL else -1 :])
def test_two_replicas_train_as_a_program_does(
    compiled: Callable[..., Path], model: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """From the seed alone, with dropout, masks and accumulation. Then each reads the other's checkpoint."""
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    program = compiled(model, *TWO_BUCKETS, *RANDOM_TRAINING)
    options = (TWO_BUCKETS[0], "--batch-size=1", "--collectives=mpi", *RANDOM_TRAINING)
    export = export_model(tmp_path, CONFIGS / f"{model}.yml", *options)
    # The rows are alike, because a program shuffles them and the random numbers follow their places.
    data = write_manifest(tmp_path, [("ab ca c", "ab ca c")] * 2)
    ours, theirs = tmp_path / "run/last.safetensors", tmp_path / "xla.safetensors"

    def train_both(steps: int, *start: object) -> None:
        common = ("--data", data, "--seed=7", "--steps", steps)
        done = run(
            sys.executable,
            ROOT / "examples/stablehlo/train.py",
            export,
            *common,
            *start,
            "--out",
            theirs,
        )
        run(program, "train", *common, "--out", ours.parent)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(lines) == 3
        for got, want in zip(lines, read_metrics(ours.parent)[-3:], strict=True):
            assert got == pytest.approx({field: want[field] for field in got}, rel=1e-3)

    train_both(3)
    assert load_file(theirs).keys() == load_file(ours).keys()
    train_both(6, "--weights", ours)
    assert evaluate(program, data, theirs)["loss"] == pytest.approx(
        evaluate(program, data, ours)["loss"], 1e-2
    )


@pytest.mark.parametrize(
    "family", ["rnnt", "conformer", "deepspeech2", "transformer", "contextnet", "jasper"]
)
def test_each_family_exports_every_bucket(example: Any, family: str, tmp_path: Path) -> None:
    export = example.Export(export_model(tmp_path, TINY / f"{family}.yml", "--buckets=0.4x3,0.2x2"))
    assert export.functions.keys() >= {("init", None), *product(("train", "evaluate", "decode"), (0, 1))}
    assert export.facts["buckets"][1] == {"batch": 2, "samples": 400, "tokens": 3}
    assert len(export.facts["spellings"]) == 5


def test_one_entry_point_becomes_main() -> None:
    command = (STAPES, "compile", TINY / "rnnt.yml", "--emit=stablehlo")
    text = run(*command, "--buckets=0.2x3", "--entry=decode").stdout
    assert re.findall(r'func public (@\w+)|stapes.entry = "(\w+)"', text) == [("@main", ""), ("", "decode")]
    assert "public @main" in run(*command, "--buckets=0.2x3,0.4x5", "--entry=init").stdout
    assert (
        "one of these: 0.2x3, 0.4x5"
        in run(*command, "--buckets=0.2x3,0.4x5", "--entry=train", status=1).stderr
    )
    assert "model's: train, evaluate," in run(*command, "--buckets=0.2x3", "--entry=step", status=1).stderr


def test_what_an_export_leaves_out_is_named(tmp_path: Path) -> None:
    command = (STAPES, "compile", TINY / "rnnt.yml", "--emit=stablehlo", "--buckets=0.2x3", "--entry=init")
    assert "export" not in run(*command).stderr
    said = run(
        *command,
        f"--set=learning_config.pretrained={tmp_path}/weights.safetensors",
        "--set=data_config.train_dataset_config.speed_perturbation=[0.9, 1.1]",
        f"--set=decoder_config.lm_config.model_path={tmp_path}/words.arpa",
    ).stderr
    assert "pretrained is not in an export" in said
    assert "speed_perturbation is not in an export" in said
    assert "an export has no beam search" in said


def test_the_example_refuses_a_bad_output_before_it_trains(
    example: Any, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setattr(sys, "argv", ["train.py", "a.mlir", "--data=a.tsv", "--steps=1", f"--out={tmp_path}"])
    with pytest.raises(SystemExit):
        example.main()
    assert "--out must name a .safetensors file" in capsys.readouterr().err


def test_an_inference_export_has_its_weights_built_in(example: Any, shared: Path, tmp_path: Path) -> None:
    folder = shared / "conformance/deepspeech2"
    options = ("--inference", f"--weights={folder}/model.weights.h5", "--buckets=2.1s")
    export = example.Export(export_model(tmp_path, folder / "config.yml", *options))
    rows = example.read_rows(folder.parent / "eval.tsv", export.facts)
    for (samples, _), want in zip(
        rows, json.loads((folder / "expected.json").read_text())["eval"]["text"], strict=True
    ):
        outputs = export.step("decode")({}, example.pad_rows([(samples, [])], export.facts["buckets"][0]))
        best = np.array(outputs["frames"])[0, : int(outputs["frame_counts"][0])].argmax(1)
        assert "".join(export.facts["spellings"][label] for label, _ in groupby(best)).split() == want.split()
