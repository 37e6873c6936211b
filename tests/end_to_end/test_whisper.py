"""A tiny Whisper, against what record_whisper.py has recorded from transformers."""

import json
import re
import runpy
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tiny_whisper as tiny
from harness import ROOT, STAPES, evaluate, read_metrics, run, unsanitized
from safetensors.numpy import load_file, save_file

RECORDED = json.loads(tiny.RECORDED.read_text())
CLIENT = runpy.run_path(str(ROOT / "examples/client.py"))
OPTIMIZER = {
    "class_name": "AdamW",
    "config": {"learning_rate": tiny.TRAINING["rate"], "weight_decay": tiny.TRAINING["decay"]},
}
OPTIONS = (
    "--buckets=1x24",
    f"--batch-size={len(tiny.ROWS)}",
    f"--set=learning_config.optimizer_config={json.dumps(OPTIMIZER)}",
)


def generating(**keys: object) -> list[str]:
    return [f"--set=model_config.generation_config.{key}={json.dumps(value)}" for key, value in keys.items()]


@dataclass
class Model:
    place: Path
    program: Path

    def compile(self, name: str, *options: str) -> "Model":
        run(STAPES, "compile", self.place / "model", *options, "-o", self.place / name)
        return Model(self.place, self.place / name)

    def transcribe(self, name: str, *options: str) -> Any:
        return json.loads(run(self.program, "transcribe", "--json", *options, self.place / name).stdout)[
            "files"
        ][0]

    def check_rows(self) -> None:
        rows = json.loads(run(self.program, "eval", "--data", self.place / "rows.tsv", "--json").stdout)[
            "utterances"
        ]
        assert [row["tokens"] for row in rows] == RECORDED["greedy"]
        assert [row["reference"] for row in rows] == [text for _, text in tiny.ROWS]
        assert sum(row["loss"] for row in rows) / len(rows) == pytest.approx(RECORDED["losses"][0], rel=1e-4)

    def check_steps(self, out: Path, steps: int) -> str:
        done = run(self.program, "train", "--data", self.place / "rows.tsv", "--out", out, f"--steps={steps}")
        assert [step["loss"] for step in read_metrics(out)] == pytest.approx(
            RECORDED["losses"][:steps], rel=1e-4
        )
        return done.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Model:
    place = tmp_path_factory.mktemp("whisper")
    tiny.write_corpus(place)
    return Model(place, tiny.write_folder(place / "model"))


@pytest.fixture(scope="module")
def model(source: Model) -> Model:
    return source.compile("program", *OPTIONS)


def check_transcript(ours: Any, theirs: Any) -> None:
    """transformers ends an open segment at its first timestamp, and may end one past the audio."""
    assert ours["tokens"] == theirs["tokens"]
    assert ours["text"] == " ".join(segment["text"] for segment in ours["segments"])
    for mine, other in zip(ours["segments"], theirs["segments"], strict=True):
        assert (mine["text"], mine["start"]) == (other["text"], other["start"])
        is_open = other["end"] - other["start"] < 0.11 and mine["end"] == pytest.approx(mine["start"] + 1)
        assert is_open or mine["end"] in (other["end"], ours["seconds"])


def test_rows_agree_batched_and_alone(model: Model) -> None:
    model.check_rows()
    assert [model.transcribe(f"{index}.wav")["tokens"] for index in range(len(tiny.ROWS))] == RECORDED[
        "greedy"
    ]


def test_five_steps_agree(model: Model, tmp_path: Path) -> None:
    assert "the transcripts are taught as English" in model.check_steps(tmp_path, 5)


@pytest.fixture(scope="module")
def adapting(source: Model) -> Model:
    settings = ("lora={rank: 2, alpha: 6}", "label_smoothing=0.25")
    return source.compile("adapting", *OPTIONS, *(f"--set=learning_config.{each}" for each in settings))


def test_lora_alone_trains_and_is_merged_in_an_export(model: Model, adapting: Model, tmp_path: Path) -> None:
    data, folder, checkpoint = model.place / "rows.tsv", model.place / "model", tmp_path / "last.safetensors"
    run(adapting.program, "train", "--data", data, "--out", tmp_path, "--steps=5")
    lora = "--set=learning_config.lora={rank: 2, alpha: 6}"
    run(STAPES, "export", folder, checkpoint, lora, "-o", tmp_path / "exported")
    tuned, before = load_file(checkpoint), load_file(folder / "model.safetensors")
    after = load_file(tmp_path / "exported/model.safetensors")
    assert after.keys() == before.keys()
    for name, values in before.items():
        if name.endswith(("q_proj.weight", "v_proj.weight")):
            up, down = (tuned[name.replace("weight", f"lora_{side}.weight")] for side in "BA")
            assert up.any()
            np.testing.assert_allclose(after[name], values + 3 * up @ down, rtol=0, atol=1e-6)
        else:
            assert np.array_equal(after[name], values), name
    merged, apart = (
        evaluate(model.program, data, tmp_path / "exported"),
        evaluate(adapting.program, data, checkpoint),
    )
    assert [row["tokens"] for row in merged["utterances"]] == [row["tokens"] for row in apart["utterances"]]
    assert merged["loss"] == pytest.approx(apart["loss"], rel=1e-4)


def test_label_smoothing_spreads_over_all_tokens(adapting: Model, tmp_path: Path) -> None:
    """With no gain in the last norm, every position has the same logits."""
    folder = tiny.write_folder(tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    weights["model.decoder.layer_norm.weight"][:] = 0
    save_file(weights, folder / "model.safetensors")
    logits = weights["model.decoder.embed_tokens.weight"] @ weights["model.decoder.layer_norm.bias"]
    costs = np.log(np.exp(logits).sum()) - logits
    labels = [tiny.IDS[name] for name in ("en", "transcribe", "notimestamps", "endoftext")]
    manifest = tmp_path / "rows.tsv"
    manifest.write_text(f"PATH\tTRANSCRIPT\n{adapting.place / '0.wav'}\t\n")
    run(
        adapting.program,
        "train",
        "--data",
        manifest,
        "--weights",
        folder,
        "--out",
        tmp_path / "run",
        "--steps=1",
    )
    want = sum(0.75 * costs[label] + 0.25 * costs.mean() for label in labels)
    assert read_metrics(tmp_path / "run")[0]["loss"] == pytest.approx(want, rel=1e-5)


def test_prompts_timestamps_beams_and_long_audio_agree(model: Model) -> None:
    for (name, options, _), theirs in zip(tiny.CASES, RECORDED["cases"], strict=True):
        check_transcript(model.transcribe(name, *options), theirs)
    assert model.transcribe("0.wav", "--language=GERMAN")["language"] == "de"


def test_silence_is_passed_over_and_earlier_text_is_read(source: Model) -> None:
    check_transcript(
        source.compile("wary", *OPTIONS, *generating(**tiny.WARY)).transcribe("long.wav"), RECORDED["wary"]
    )
    reading = source.compile("reading", *OPTIONS, *generating(**tiny.WARY | {"no_speech_threshold": None}))
    check_transcript(reading.transcribe("long.wav"), RECORDED["reading"])


def test_a_pipe_gives_subtitles_by_segment(model: Model) -> None:
    command = [model.program, "transcribe", "--format=srt", "-"]
    piped = subprocess.run(
        command, input=(model.place / "long.wav").read_bytes(), capture_output=True, check=True
    )
    cues = re.findall(r"00:00:0(\d,\d+) --> .*\n(.*)", piped.stdout.decode())
    segments = model.transcribe("long.wav")["segments"]
    assert cues == [(f"{segment['start']:.3f}".replace(".", ","), segment["text"]) for segment in segments]


def test_the_best_of_several_is_the_transcript(model: Model) -> None:
    result = model.transcribe("4.wav", "--beam=5", "--n-best=2")
    best, second = (hypothesis["text"] for hypothesis in result["n_best"])
    assert best == result["text"] != second
    result = model.transcribe("long.wav", "--beam=5", "--n-best=5")
    assert all(other["text"].startswith(result["segments"][0]["text"]) for other in result["n_best"])


def test_what_the_model_cannot_take_is_named(model: Model, tmp_path: Path) -> None:
    rows = [("long.wav", "a"), ("0.wav", "x" * 29), ("0.wav", "a <|de|>"), ("0.wav", "a")]
    manifest = tmp_path / "rows.tsv"
    manifest.write_text(
        "PATH\tTRANSCRIPT\n" + "".join(f"{model.place / name}\t{text}\n" for name, text in rows)
    )
    messages = run(model.program, "train", "--data", manifest, "--out", tmp_path, status=1).stderr
    assert re.search(r"rows.tsv:2: error: .*4.300 s.* 1 s", messages)
    assert re.search(r"rows.tsv:3: error: .*33 .*32", messages)
    assert "rows.tsv:4: error: the transcript holds <|de|>" in messages
    assert "3 of 4 rows" in messages
    for option, cause in (("--language=klingon", "no language 'klingon'"), ("--task=sing", "not 'sing'")):
        assert cause in run(model.program, "transcribe", option, model.place / "0.wav", status=1).stderr
        assert (
            cause in run(model.program, "eval", option, "--data", model.place / "rows.tsv", status=1).stderr
        )


@unsanitized
def test_the_library_takes_a_prompt_and_gives_segments(source: Model) -> None:
    library = source.compile("speech", "--emit=library").program / "lib/libspeech.so"
    short, long = (CLIENT["read_wav"](source.place / name, tiny.RATE) for name in ("2.wav", "long.wav"))
    with CLIENT["Recognizer"](library) as recognizer:
        whole = recognizer.transcribe(long)
        assert [token.id for token in whole.tokens] == RECORDED["cases"][5]["tokens"]
        pieces = [recognizer.feed(long[start : start + 777]) for start in range(0, len(long), 777)]
        assert [
            segment for piece in [*pieces, recognizer.finish()] for segment in piece.segments
        ] == whole.segments
        recognizer.prompt("zh", "translate")
        with pytest.raises(RuntimeError, match="no language 'xx'"):
            recognizer.prompt("xx")
        assert [token.id for token in recognizer.transcribe(short).tokens] == RECORDED["cases"][1]["tokens"]
        assert recognizer.language() == "zh"
        assert recognizer.transcribe([]).text == ""


def test_a_plan_counts_only_the_decoders_exact_weights_as_f16(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setattr(tiny, "INNER", 512)  # Smaller matrices stay f32.
    folder = tiny.write_folder(tmp_path / "model")
    inexact = (folder / "model.safetensors").rename(tmp_path / "inexact.safetensors")
    exact = {name: values.astype("f2").astype("f4") for name, values in load_file(inexact).items()}
    save_file(exact, folder / "model.safetensors")
    plan = (STAPES, "plan", folder, "--inference", "--arch=aarch64", "--json")
    wide, narrow = (json.loads(run(*plan, *more).stdout) for more in (["--weights", inexact], []))
    assert wide["weight_bytes"] - narrow["weight_bytes"] == tiny.LAYERS * 2 * tiny.INNER * tiny.WIDTH * 2


def test_a_gpu_agrees(source: Model, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")
    model = source.compile("gpu", *OPTIONS, "--target=cuda", "--precision=f32")
    model.check_steps(tmp_path, 2)
    check_transcript(model.transcribe("4.wav", "--beam=5"), RECORDED["cases"][4])


def test_large_v3_turbo_is_planned_from_its_config_alone(tmp_path: Path) -> None:
    config = {"model_type": "whisper", "vocab_size": 51866, "num_mel_bins": 128, "d_model": 1280}
    config |= {
        "decoder_start_token_id": 50258,
        "eos_token_id": 50257,
        "encoder_layers": 32,
        "decoder_layers": 4,
    }
    for side in ("encoder", "decoder"):
        config |= {f"{side}_attention_heads": 20, f"{side}_ffn_dim": 5120}
    (tmp_path / "config.json").write_text(json.dumps(config))
    plan = json.loads(run(STAPES, "plan", tmp_path, "--buckets=8x448", "--json").stdout)
    assert plan["parameters"] == 808_878_080 - 1500 * 1280  # The encoder's positions do not train.
    assert [(bucket["seconds"], bucket["tokens"]) for bucket in plan["buckets"]] == [(30, 448)]
    assert (
        "neither tokenizer.json nor"
        in run(STAPES, "compile", tmp_path, "-o", tmp_path / "program", status=1).stderr
    )
