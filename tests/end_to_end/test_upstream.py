"""TensorFlowASR's own configs and numbers, from ../shared."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path

import pytest
from gpu_check import CASES, MORE_CASES, SLACKS
from harness import ROOT, STAPES, read_metrics, run

FULL_SIZE_RNNT = """\
{% import "examples/datasets/librispeech/sentencepiece/sp.yml.j2" as decoder_config with context %}
{{ decoder_config }}
{% import "examples/models/transducer/rnnt/small.yml.j2" as config with context %}
{{ config }}
"""


@pytest.mark.parametrize("case", CASES + MORE_CASES)
@pytest.mark.usefixtures("optimized")
def test_losses_and_tokens_are_upstreams(conform: Callable[..., None], case: str) -> None:
    conform(case, only="roomy" if case in MORE_CASES else None)


@pytest.mark.parametrize("case", CASES if "STAPES_ALL_TARGETS" in os.environ else CASES[:2])
def test_losses_in_bf16_are_near_upstreams(conform: Callable[..., None], case: str) -> None:
    conform(case, "--precision", "bf16", slack=SLACKS["bf16"], only="roomy")


@pytest.mark.usefixtures("optimized")
def test_the_unedited_full_size_rnn_transducer_trains_on_an4(shared: Path, tmp_path: Path) -> None:
    config, program, out = tmp_path / "rnnt.yml.j2", tmp_path / "rnnt", tmp_path / "run"
    config.write_text(FULL_SIZE_RNNT)
    data = ("--data", "../shared/an4/train.tsv")
    options = ("--var", "repodir=../shared/tfasr/v3", *data)
    report = json.loads(run(STAPES, "compile", config, *options, "-o", program, "--json", cwd=ROOT).stdout)
    assert (report["vocabulary_size"], report["accumulation_steps"]) == (1000, 8)
    assert [bucket["batch"] for bucket in report["buckets"]] == [4] * 8

    run(program, "train", *data, "--out", out, "--steps", 3, cwd=ROOT)
    steps = read_metrics(out)
    assert [step["step"] for step in steps] == [1, 2, 3]
    assert all(
        0 < step["loss"] < step["total_loss"] and 0 < step["gradient_norm"] < math.inf for step in steps
    )
    # The batches differ, and the loss grows with their length.
    first, _, last = (step["loss"] / step["audio_seconds"] for step in steps)
    assert last < first
    (out / "last.safetensors").unlink()  # pytest keeps its folders, and this file has 400 MB.
