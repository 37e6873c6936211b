"""Tiny wav2vec2 models, against what record_wav2vec2.py has recorded from transformers."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tiny_wav2vec2 as tiny
from agreement.tuning import as_config
from harness import STAPES, read_metrics, run
from safetensors.numpy import load_file, save_file

RECORDED = json.loads(Path(__file__).with_name("recorded_wav2vec2.json").read_text())
BUCKET = ("--buckets=0.5x6", "--batch-size=4")


@dataclass
class Model:
    folder: Path
    config: Path
    program: Path
    scored: Path
    trained: Path

    def compile(self, *options: object) -> "Model":
        run(STAPES, "compile", self.config, *BUCKET, *options, "-o", self.program)
        return self

    def score(self, *options: object) -> Any:
        return json.loads(run(self.program, "eval", "--data", self.scored, "--json", *options).stdout)[
            "utterances"
        ]

    def train(self, out: Path, *options: object) -> Path:
        run(self.program, "train", "--data", self.trained, "--out", out, "--steps=5", *options)
        return out


def lay_out(scratch: Path, variant: str, **sections: Any) -> Model:
    folder, config = tiny.write_folder(scratch / variant, variant), scratch / "config.yml"
    config.write_text(json.dumps(as_config(folder, tiny.TUNINGS[variant]) | sections))
    return Model(folder, config, scratch / "program", *tiny.write_data(scratch))


def check(found: list[dict[str, Any]], wanted: list[dict[str, Any]], *keys: str) -> None:
    for key in keys:
        expected = [row[key] for row in wanted]
        assert [row[key] for row in found] == (
            expected if key in ("tokens", "text") else pytest.approx(expected, rel=2e-4)
        )


def check_rows(found: list[dict[str, Any]], wanted: list[dict[str, Any]]) -> None:
    check(found, wanted, "loss", "tokens", "text")


def check_steps(out: Path, variant: str) -> None:
    check(read_metrics(out), RECORDED[f"{variant} steps"], "loss", "gradient_norm", "learning_rate")


@pytest.fixture(scope="module")
def base(tmp_path_factory: pytest.TempPathFactory) -> Model:
    return lay_out(tmp_path_factory.mktemp("base"), "base").compile()


@pytest.fixture(scope="module")
def stable(tmp_path_factory: pytest.TempPathFactory) -> Model:
    """With LoRA, and with the folder's vocabulary named as a new one, so that its head is left behind."""
    vocabulary = {"vocabulary": "stable/vocab.json"}
    return lay_out(tmp_path_factory.mktemp("stable"), "stable", decoder_config=vocabulary).compile()


def test_padded_rows_get_the_losses_and_tokens_that_they_have_alone(base: Model, stable: Model) -> None:
    check_rows(base.score(), RECORDED["base rows"])
    check_rows(stable.score("--weights", stable.folder), RECORDED["stable rows"])


def test_fine_tuning_follows_the_trainer(base: Model, tmp_path: Path) -> None:
    check_steps(base.train(tmp_path, "--eval", base.scored), "base")
    first = json.loads((tmp_path / "eval.jsonl").read_text().splitlines()[0])  # Its step had a rate of 0.
    assert first["loss"] == pytest.approx(np.mean([row["loss"] for row in RECORDED["base rows"]]), rel=2e-4)


def test_a_gpu_agrees(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")
    model = lay_out(tmp_path, "base").compile("--target=cuda", "--precision=f32")
    check_rows(model.score(), RECORDED["base rows"])
    check_steps(model.train(tmp_path / "run"), "base")


def test_lora_follows_peft_and_is_merged_in_an_export(stable: Model, tmp_path: Path) -> None:
    factors = tiny.lora_factors()
    save_file(tiny.weights_of("stable") | factors, tmp_path / "start.safetensors")
    checkpoint = (
        stable.train(tmp_path / "run", "--weights", tmp_path / "start.safetensors") / "last.safetensors"
    )
    check_steps(checkpoint.parent, "stable")
    state = load_file(checkpoint)
    moments = {name.split("/")[-1] for name in state if name.startswith("optimizer/")}
    assert moments == {*factors, "lm_head.weight", "lm_head.bias"}

    exported = tmp_path / "exported"
    run(STAPES, "export", stable.config, checkpoint, "-o", exported)
    assert not any("lora" in name for name in load_file(exported / "model.safetensors"))
    check_rows(stable.score("--weights", exported), stable.score("--weights", checkpoint))
    assert list(json.loads((exported / "vocab.json").read_text())) == ["c", "|", "a", "b", "<unk>", "<pad>"]
    config = json.loads((exported / "config.json").read_text())
    assert (config["vocab_size"], config["pad_token_id"], config["layerdrop"]) == (6, 5, 0)


def test_a_new_head_has_to_be_trained(stable: Model, tmp_path: Path) -> None:
    refusal = run(stable.program, "eval", "--data", stable.scored, status=1)
    assert "'lm_head.weight' is new in this model" in refusal.stderr
    refusal = run(STAPES, "export", stable.config, "-o", tmp_path / "exported", status=1)
    assert "has to be trained" in refusal.stderr
    state = load_file(stable.train(tmp_path) / "last.safetensors")
    frozen = "wav2vec2.encoder.layers.1.attention.q_proj.weight"
    assert np.array_equal(state[frozen], tiny.weights_of("stable")[frozen])
    assert state[frozen.replace("weight", "lora_B.weight")].any()


def test_a_missing_head_cannot_be_frozen(tmp_path: Path) -> None:
    model = lay_out(tmp_path, "base")
    body = {name: values for name, values in tiny.weights_of("base").items() if "lm_head" not in name}
    save_file(body, model.folder / "model.safetensors")
    model.compile("--set=learning_config.freeze=lm_head")
    refusal = run(model.program, "train", "--data", model.trained, "--out", tmp_path / "run", status=1)
    assert "no 'lm_head.weight' that fits, and it is frozen" in refusal.stderr


def test_a_program_outlives_its_folder_and_knows_if_it_is_cut(tmp_path: Path) -> None:
    model = lay_out(tmp_path, "base").compile()
    shutil.rmtree(model.folder)
    model.program = model.program.rename(tmp_path / "moved")
    assert run(model.program, "transcribe", model.scored.with_name("2.wav")).stdout == "BCB BBB\n"
    model.program.write_bytes(model.program.read_bytes()[:-100])
    assert "weights at the end" in run(model.program, "eval", "--data", model.scored, status=1).stderr


def test_an_inference_program_takes_the_folders_weights(base: Model, tmp_path: Path) -> None:
    words = "-1 <s>\n-0.1 </s>\n-99 <unk>\n-0.1 bcb\n"
    (tmp_path / "lm.arpa").write_text(f"\\data\\\nngram 1=4\n\n\\1-grams:\n{words}\n\\end\\\n")
    language = f"--set=decoder_config.lm_config.model_path={tmp_path}/lm.arpa"
    run(
        STAPES, "compile", base.folder, "--inference", "--buckets=0.5x1", language, "-o", tmp_path / "program"
    )
    # The language model's words are in another case than the vocabulary's.
    steered = run(tmp_path / "program", "transcribe", "--beam=50", base.scored.with_name("2.wav")).stdout
    assert set(steered.split()) == {"BCB"}
    texts = run(tmp_path / "program", "transcribe", *sorted(base.scored.parent.glob("*.wav"))).stdout
    assert texts.splitlines() == [row["text"] for row in RECORDED["base rows"]]
