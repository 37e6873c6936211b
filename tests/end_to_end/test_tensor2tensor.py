"""Tensor2Tensor's speech Transformer against a reading of it in numpy, and with it the attention decoder."""

import json
import os
import runpy
import subprocess
import wave
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import tensor2tensor as reference
from harness import (
    CONFIGS,
    RATE,
    ROOT,
    STAPES,
    TRANSCRIPTS,
    evaluate,
    read_metrics,
    run,
    unsanitized,
    write_manifest,
)
from safetensors.numpy import load_file

BUILD = STAPES.parents[1]
CONFIG = CONFIGS / "tensor2tensor.yml"
FULL_SIZE = ROOT / "examples/transformer_librispeech_tpu.yml"
CLIENT = runpy.run_path(str(ROOT / "examples/client.py"))
BUCKET = "--buckets=1x12"


@pytest.fixture(scope="module")
def program(compiled: Callable[..., Path]) -> Path:
    return compiled("tensor2tensor", BUCKET)


@pytest.fixture(scope="module")
def weights(program: Path, corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("run")
    run(program, "train", "--data", corpus, "--out", out, "--steps=200", "--threads=1")
    return out / "last.safetensors"


def samples_of(path: Path) -> np.ndarray:
    with wave.open(str(path)) as audio:
        return np.frombuffer(audio.readframes(audio.getnframes()), "<i2") / 32768


def rows_of(corpus: Path) -> list[tuple[np.ndarray, list[int]]]:
    return [
        (
            reference.features(samples_of(corpus.parent / f"{index}.wav"), RATE, 128, 16),
            reference.labels_of(text),
        )
        for index, text in enumerate(TRANSCRIPTS)
    ]


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    return {name: tensor.astype(float) for name, tensor in load_file(path).items()}


def model_of(tensors: dict[str, np.ndarray]) -> reference.Model:
    return reference.Model(tensors, heads=2, zero_frames=20, most_frames=100)


@pytest.mark.parametrize("samples", [3201, 3202])
def test_features_have_deltas(samples: int) -> None:
    """Pre-emphasis drops a sample, so these lengths lie on both sides of a frame. Silence meets the floor."""
    signal = np.random.default_rng(0).uniform(-0.5, 0.5, samples) * np.linspace(0.1, 1, samples)
    signal = np.where(np.arange(samples) < 700, 0, signal).astype(np.float32)
    command = [BUILD / "tests/print_features", FULL_SIZE]
    got = np.frombuffer(
        subprocess.run(command, input=signal.tobytes(), capture_output=True, check=True).stdout
    )
    want = reference.features(signal.astype(float))
    assert want.shape == (samples - 3181, 80, 3)
    np.testing.assert_allclose(got.reshape(want.shape), want, rtol=0, atol=1e-4)


def test_it_learns_and_gives_the_references_losses_and_tokens(
    program: Path, corpus: Path, weights: Path
) -> None:
    score, model = evaluate(program, corpus, weights), model_of(read_tensors(weights))
    assert score["wer"] == 0
    for got, (frames, labels) in zip(score["utterances"], rows_of(corpus), strict=True):
        assert got["loss"] == pytest.approx(model.loss(frames, labels), rel=1e-3)
        assert got["tokens"] == model.greedy_tokens(frames, 12) == labels[:-1]
    assert evaluate(program, corpus, weights, "--beam=8")["wer"] == 0


def test_adafactor_follows_the_mean_gradient_of_the_smoothed_tokens(
    program: Path, corpus: Path, tmp_path: Path
) -> None:
    """A step has every row. Its checkpoint still holds the sums of its gradients."""
    rows, random, moments = rows_of(corpus), np.random.default_rng(0), defaultdict(dict)
    tokens = sum(len(labels) for _, labels in rows)

    def loss_sum(tensors: dict[str, np.ndarray]) -> float:
        return sum(model_of(tensors).loss(*row, smoothing=0.1) for row in rows)

    before = {}
    for step, rate in enumerate(0.1 / np.sqrt([2, 2, 2, 3]), 1):
        run(program, "train", "--data", corpus, "--out", tmp_path, "--steps", step, "--threads=1")
        after, logged = read_tensors(tmp_path / "last.safetensors"), read_metrics(tmp_path)[-1]
        names = [name for name in after if not name.startswith("optimizer/")]
        gradients = {name: after[f"optimizer/accumulated_gradient/{name}"] / tokens for name in names}
        assert logged["learning_rate"] == pytest.approx(rate)
        assert logged["gradient_norm"] == pytest.approx(
            np.sqrt(sum(np.sum(g**2) for g in gradients.values())), rel=1e-4
        )
        for name in names:
            want = reference.adafactor(
                before.get(name, after[name]), gradients[name], moments[name], step, rate
            )
            if before:
                np.testing.assert_allclose(
                    after[name], want, rtol=1e-5, atol=1e-6 * np.abs(want).max(), err_msg=name
                )
        if before:
            assert logged["loss"] == pytest.approx(loss_sum(before) / len(rows), rel=1e-4)
        if step == 2:
            way = {name: 1e-7 * random.standard_normal(before[name].shape) for name in names}
            ahead, behind = (
                loss_sum({name: before[name] + sign * way[name] for name in names}) for sign in (1, -1)
            )
            change = sum(np.sum(gradients[name] * way[name]) for name in names)
            assert change * 1e7 == pytest.approx((ahead - behind) / 2 / tokens * 1e7, rel=1e-3)
        before = after


def test_test_and_transcribe_search_as_eval_does(
    program: Path, corpus: Path, weights: Path, tmp_path: Path
) -> None:
    run(
        program,
        "test",
        "--data",
        corpus,
        "--weights",
        weights,
        "--beam=3",
        "--results",
        tmp_path / "results.tsv",
    )
    lines = (tmp_path / "results.tsv").read_text().splitlines()[1:]
    assert [line.split("\t")[1:] for line in lines] == [[text] * 3 for text in TRANSCRIPTS]
    command = (program, "transcribe", "--weights", weights)
    files = [corpus.parent / f"{index}.wav" for index in range(len(TRANSCRIPTS))]
    assert run(*command, *files).stdout.splitlines() == TRANSCRIPTS
    (file,) = json.loads(run(*command, files[3], "--beam=4", "--n-best=4", "--json").stdout)["files"]
    scores = [guess["score"] for guess in file["n_best"]]
    assert file["n_best"][0]["text"] == TRANSCRIPTS[3]
    assert len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert "--set decoder_config.beam_width=9" in run(*command, files[0], "--beam=9", status=1).stderr


@unsanitized
def test_a_library_has_the_weights_built_in(corpus: Path, weights: Path, tmp_path: Path) -> None:
    run(
        STAPES,
        "compile",
        CONFIG,
        "--emit=library",
        "--weights",
        weights,
        "--buckets=1s",
        "-o",
        tmp_path / "tones",
    )
    with CLIENT["Recognizer"](tmp_path / "tones/lib/libtones.so") as recognizer:
        recordings = [samples_of(corpus.parent / f"{index}.wav") for index in range(len(TRANSCRIPTS))]
        assert [recognizer.transcribe(samples).text for samples in recordings] == TRANSCRIPTS
        assert recognizer.transcribe([]).text == ""
        # Without a pause, a long recording is cut where it is quiet, and no window is heard twice.
        starts = [token.start for token in recognizer.transcribe(np.tile(recordings[-1], 4)).tokens]
        assert starts == sorted(starts)
        assert starts[-1] > 3 * len(recordings[-1]) / RATE


def test_a_gpu_gives_the_same(
    compiled: Callable[..., Path],
    program: Path,
    weights: Path,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    """From random weights under the stand-in driver, and then from trained ones."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")
    gpu = compiled(
        "tensor2tensor",
        "--buckets=0.3x4",
        "--batch-size=2",
        "--target=cuda",
        "--precision=f32",
        "--set=learning_config.ga_steps=1",
    )
    data = write_manifest(tmp_path, [(text, text) for text in TRANSCRIPTS[:2]])
    for name, each in (("gpu", gpu), ("cpu", program)):
        run(each, "train", "--data", data, "--out", tmp_path / name, "--steps=2")
    for got, want in zip(read_metrics(tmp_path / "gpu"), read_metrics(tmp_path / "cpu"), strict=True):
        assert (got["loss"], got["gradient_norm"]) == pytest.approx(
            (want["loss"], want["gradient_norm"]), rel=2e-3
        )
    for beam in ("--beam=1", "--beam=2"):
        got, want = (evaluate(each, data, weights, beam) for each in (gpu, program))
        assert got["loss"] == pytest.approx(want["loss"], rel=2e-3)
        assert [row["text"] for row in got["utterances"]] == TRANSCRIPTS[:2]


def test_rows_beyond_the_limits_are_named_before_step_1(program: Path, tmp_path: Path) -> None:
    data = write_manifest(tmp_path, [("a", "a" * 11), ("a", "\u00e9" * 6), ("abc" * 5, "a")])
    said = run(program, "train", "--data", data, "--out", tmp_path / "run", status=1).stderr
    assert "rows.tsv:2:" not in said
    assert "rows.tsv:3: error: the transcript makes 13 tokens, and the decoder takes 12 at most" in said
    assert "rows.tsv:4: error: the audio lasts 1.4" in said
    assert "the model hears 1 s at most" in said
    planned = run(STAPES, "plan", CONFIG, "--data", data, "--json")
    assert "2 of the data's 3 rows are beyond the model's limits of 1 s and 12 tokens" in planned.stderr
    assert [bucket["tokens"] for bucket in json.loads(planned.stdout)["buckets"]] == [12]


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--buckets=1x13", "--buckets 1x13 is beyond the model's limits of 1 s and 12 tokens"),
        ("--set=model_config.config.num_heads=3", "num_heads: 3 does not divide hidden_size, 32"),
        ("--set=model_config.config.audio_upper_edge_hertz=8000", "8000 is above half the sample rate"),
        ("--set=decoder_config.type=characters", "decoder_config.type: expected one of bytes"),
        ("--set=decoder_config.lm_config.model_path=words.arpa", "search takes no language model"),
    ],
)
def test_what_it_cannot_do_is_refused(option: str, reason: str) -> None:
    buckets = () if option.startswith("--buckets") else (BUCKET,)
    assert reason in run(STAPES, "plan", CONFIG, option, *buckets, status=1).stderr


def test_it_has_no_vocabulary_to_build(corpus: Path, tmp_path: Path) -> None:
    said = run(STAPES, "vocab", CONFIG, "--data", corpus, "-o", tmp_path / "vocabulary", status=1).stderr
    assert "this model's labels are bytes" in said


def test_it_cannot_stream(weights: Path, tmp_path: Path) -> None:
    options = ("--inference", "--streaming", "--weights", weights, "-o", tmp_path / "program")
    assert "an attention decoder cannot stream" in run(STAPES, "compile", CONFIG, *options, status=1).stderr


def test_the_full_size_one_has_tensor2tensors_shapes() -> None:
    width, inner = 384, 1536
    bottom = 9 * 3 * 128 + 9 * 128 * 128 + 3 * 19 * 128 * width + 2 * (128 + 128 + width)
    attention, feed_forward = 4 * width**2 + 2 * width, 10 * width * inner + inner + 3 * width
    tables = (32 + 256 + 2 * 2) * width
    plan = json.loads(run(STAPES, "plan", FULL_SIZE, "--buckets=16.5x350", "--json").stdout)
    assert plan["decoder"] == "attention"
    assert plan["parameters"] == bottom + (6 + 2 * 4) * attention + (6 + 4) * feed_forward + tables
    assert "f32[413, 384]" in run(STAPES, "compile", FULL_SIZE, "--emit=model").stdout


def test_an_export_has_the_steps(corpus: Path, weights: Path, tmp_path: Path) -> None:
    path = tmp_path / "model.mlir"
    run(
        STAPES,
        "compile",
        CONFIG,
        "--inference",
        "--weights",
        weights,
        "--buckets=1s",
        "--emit=stablehlo",
        "-o",
        path,
    )
    assert 'stapes.role = "cache"' in path.read_text()
    if "STAPES_ALL_TARGETS" not in os.environ:
        return
    from export import Export

    export, model, (frames, labels) = Export(path), model_of(read_tensors(weights)), rows_of(corpus)[3]
    memory, step, state = model.encode(frames), export.step("step"), {}
    for argument, (element, shape) in zip(step.arguments, step.types, strict=True):
        if argument["stapes.role"] == "cache":
            state[argument["stapes.name"]] = np.full(shape, np.nan, element)
    count = {"frame_count": len(memory)}
    export.step("attend")(state, {"frames": reference.with_zero_frames(memory, 26 - len(memory))} | count)
    for position, want in enumerate(model.predict(memory, labels[:-1])):
        places = np.where(np.arange(12) <= position, np.arange(12), -1)
        inputs = {"tokens": [[-1, *labels][position]], "positions": [position], "places": [places]}
        np.testing.assert_allclose(step(state, inputs | count)["log_probabilities"][0], want, atol=1e-3)
