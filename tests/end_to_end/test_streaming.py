"""Streaming libraries and programs, against the tokens that TensorFlowASR gave for whole files."""

import itertools
import json
import os
import random
import runpy
import subprocess
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest
from harness import CONFIGS, ROOT, STAPES, run, unsanitized

CASES = ["rnnt", "deepspeech2_uni", "conformer_transducer_streaming"]
RATE = 16000
IS_THOROUGH = "STAPES_ALL_TARGETS" in os.environ
client = runpy.run_path(str(ROOT / "examples/client.py"))


def compile_case(shared: Path, case: str, *options: object) -> Any:
    """Gives what the case's recordings should yield."""
    folder = shared / "conformance" / case
    weights = ("--weights", folder / "model.weights.h5")
    run(STAPES, "compile", folder / "config.yml", *weights, "--streaming", "--buckets=2s", *options)
    return json.loads((folder / "expected.json").read_text())["eval"]


def recordings(shared: Path) -> list[Path]:
    return sorted((shared / "conformance/audio").glob("eval*.wav"))


def stream(recognizer: Any, samples: Any, sizes: Iterable[int]) -> list[Any]:
    """Feeds pieces of these sizes. No token may wait for a piece that starts beyond its look-ahead."""
    tokens, fed, sizes = [], 0, iter(sizes)
    while True:
        size = next(sizes)
        new = (
            recognizer.feed(samples[fed : fed + size]) if fed < len(samples) else recognizer.finish()
        ).tokens
        for token in new:
            assert min(fed, len(samples)) < round((token.start + recognizer.info.look_ahead_seconds) * RATE)
        tokens += new
        if fed >= len(samples):
            return tokens
        fed += size


@unsanitized
@pytest.mark.parametrize("case", CASES)
def test_pieces_of_any_size_give_the_whole_files_tokens_in_time(
    shared: Path, tmp_path: Path, case: str
) -> None:
    expected = compile_case(shared, case, "--emit=library", "-o", tmp_path / case)
    draw = random.Random(0)
    with client["Recognizer"](tmp_path / case / f"lib/lib{case}.so") as recognizer:
        assert 0 < recognizer.info.look_ahead_seconds < 0.3
        chunk = round(recognizer.info.chunk_seconds * RATE)
        for path, wanted in zip(recordings(shared), expected["tokens"], strict=True):
            samples = client["read_wav"](path, RATE)
            tokens = stream(recognizer, samples, itertools.repeat(1))
            assert [token.id for token in tokens] == wanted
            for size in (7, 160, chunk - 1, chunk, chunk + 1, len(samples)):
                assert stream(recognizer, samples, itertools.repeat(size)) == tokens
            # A recording that is dropped halfway leaves nothing behind.
            recognizer.feed(samples[::-2])
            recognizer.function("reset")(recognizer.handle)
            assert stream(recognizer, samples, iter(lambda: draw.choice([0, 1, 99, 5000]), None)) == tokens

        # A whole recording that fits the bucket takes the other graph.
        for length in (0, 1, 399, chunk, 2 * chunk + 241, len(samples)):
            whole = recognizer.transcribe(samples[:length]).tokens
            tokens = stream(recognizer, samples[:length], itertools.repeat(1000))
            assert [(token.id, token.start) for token in tokens] == [
                (token.id, token.start) for token in whole
            ]
            assert [token.confidence for token in tokens] == pytest.approx(
                [token.confidence for token in whole], abs=1e-3
            )


@pytest.mark.parametrize("case", CASES if IS_THOROUGH else CASES[-1:])
def test_a_cuda_program_streams_from_a_pipe(
    shared: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, case: str
) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")
    program = tmp_path / "program"
    options = ("--inference", "--chunk=0.24", "--target=cuda", "--precision=f32")
    expected = compile_case(shared, case, *options, "-o", program)
    # The last frame of a chunk needs 15 ms beyond it, less what a causal stride skips.
    look_ahead = {"rnnt": 0.255, "deepspeech2_uni": 0.245, "conformer_transducer_streaming": 0.225}[case]
    declared = json.loads(run(program, "info", "--json").stdout)["streaming"]
    assert declared == pytest.approx({"chunk_seconds": 0.24, "look_ahead_seconds": look_ahead})
    pairs = list(zip(recordings(shared), expected["text"], strict=True))
    for path, text in pairs if IS_THOROUGH else pairs[:1]:
        with wave.open(str(path)) as audio:
            samples = audio.readframes(audio.getnframes())
        command = [program, "transcribe", "--raw=s16le", "-"]
        assert (
            subprocess.run(command, input=samples, capture_output=True, check=True).stdout.decode()
            == text + "\n"
        )


def test_emit_model_shows_the_chunks_entry_point() -> None:
    options = ("--inference", "--streaming", "--chunk=0.24", "--emit=model")
    assert 'entry "stream"' in run(STAPES, "compile", CONFIGS / "rnnt.yml", *options).stdout


def test_a_refusal_names_the_layer_and_leaves_no_program(tmp_path: Path, shared: Path) -> None:
    folder = shared / "conformance/deepspeech2"
    options = (
        "--weights",
        folder / "model.weights.h5",
        "--inference",
        "--streaming",
        "-o",
        tmp_path / "program",
    )
    errors = run(STAPES, "compile", folder / "config.yml", *options, status=1).stderr
    line = (folder / "config.yml").read_text().partition("rnn_bidirectional:")[0].count("\n") + 1
    assert f"config.yml:{line}: error: encoder/layers/rnn_module/blocks/rnn_block/rnn cannot stream" in errors
    assert "rnn_bidirectional: false" in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--chunk=0.2"], "--chunk needs --streaming"),
        *(
            (["--streaming", f"--chunk={value}"], "--chunk takes")
            for value in ("0", "-1", "nan", "1e9", "soon")
        ),
    ],
)
def test_a_bad_chunk_is_a_usage_error(tmp_path: Path, options: list[str], message: str) -> None:
    fixed = ("--inference", "--weights", tmp_path / "weights", "-o", tmp_path / "program")
    assert message in run(STAPES, "compile", CONFIGS / "rnnt.yml", *fixed, *options, status=2).stderr
