"""Configs of every version of TensorFlowASR."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import old_features
import pytest
from harness import CONFIGS, STAPES, evaluate, read_metrics, run, write_manifest
from upstream_configs import PARAMETERS, find_configs

HELPERS = STAPES.parents[1] / "tests"


def count_parameters(*config: object) -> int:
    return int(run(HELPERS / "print_parameters", "plan", *config).stdout)


def test_every_example_builds_a_model_of_upstreams_size(shared: Path) -> None:
    counts = {name: count_parameters(*config) for name, config in find_configs(shared).items()}
    assert len(counts) == 31
    assert {name: counts[name] for name in PARAMETERS} == PARAMETERS


def test_a_model_file_may_stand_alone_beside_a_vocabulary(shared: Path, tmp_path: Path) -> None:
    examples = shared / "tfasr/v3/examples"
    config = shutil.copy(examples / "models/transducer/rnnt/small.yml.j2", tmp_path)
    shutil.copy(examples / "datasets/librispeech/wordpiece/train_1000_whitespace.vocab", tmp_path)
    assert count_parameters(config) == PARAMETERS["v3/transducer/rnnt/small"]


@pytest.mark.parametrize("case", old_features.CASES)
def test_old_features_are_those_of_the_old_featurizer(case: str, tmp_path: Path) -> None:
    speech = old_features.CASES[case]
    config = tmp_path / "config.yml"
    config.write_text(f"speech_config: {json.dumps(speech)}\nmodel_config: {{name: jasper}}\n")
    signal = old_features.make_signal(speech.get("sample_rate", 16000))
    command = [HELPERS / "print_features", config]
    got = np.frombuffer(
        subprocess.run(command, input=signal.tobytes(), capture_output=True, check=True).stdout
    )
    np.testing.assert_allclose(got, old_features.features(signal, speech).ravel(), rtol=0, atol=1e-3)


def test_an_old_deepspeech2_learns_persian(tmp_path: Path) -> None:
    # Each tone is a letter. A zero-width non-joiner is a letter of its own here, and not a space.
    letters = str.maketrans({"a": "\u0645", "b": "\u06cc", "c": "\u200c"})
    heard = ["ab", "ba", "abcb", "b a", "bca ab", "a bb"]
    data = write_manifest(tmp_path, [(text, text.translate(letters)) for text in heard])
    config, program, out = (
        shutil.copy(CONFIGS / "persian_0_8.yml", tmp_path),
        tmp_path / "program",
        tmp_path / "run",
    )
    alphabet = "# Persian\r\n" + "a\r\nb\r\n \r\nc\r\n".translate(letters)
    (tmp_path / "persian.characters").write_text(alphabet, "utf-8-sig")

    done = run(STAPES, "compile", config, "--data", data, "--buckets=1", "-o", program, "--json")
    report = json.loads(done.stdout)
    assert (report["vocabulary_size"], report["accumulation_steps"]) == (5, 2)
    assert done.stderr.count("kenlm.scorer' does not exist, so no language model is used") == 1
    run(program, "train", "--data", data, "--out", out, "--steps=150", "--threads=1")
    assert read_metrics(out)[-1]["loss"] < 1
    scores = evaluate(program, data, out / "last.safetensors")
    assert [row["text"] for row in scores["utterances"]] == [text.translate(letters) for text in heard]
    # The letters count from 0, and the blank is 4.
    assert scores["utterances"][4]["tokens"] == [1, 3, 0, 2, 0, 1]
