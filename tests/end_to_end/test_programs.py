"""A compiled program learns, refuses bad rows before it starts, and stands alone."""

import json
import os
import re
import shutil
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import RATE, ROOT, STAPES, evaluate, read_metrics, run, write_manifest

Compiled = Callable[..., Path]
BUCKET = "--buckets=1x9"


def refusals(program: Path, manifest: Path) -> dict[int, str]:
    """Training must fail before its first step. Gives the error on each line of the manifest."""
    out = manifest.parent / "run"
    messages = run(program, "train", "--data", manifest, "--out", out, status=1).stderr
    assert not out.exists()
    errors = re.findall(rf"^{re.escape(str(manifest))}:(\d+): error: (.*)", messages, re.MULTILINE)
    return {int(line): cause for line, cause in errors}


def test_a_model_memorises_a_few_utterances(
    compiled: Compiled, model: str, corpus: Path, tmp_path: Path
) -> None:
    program, weights = compiled(model, BUCKET), tmp_path / "last.safetensors"
    run(program, "train", "--data", corpus, "--out", tmp_path, "--steps=600", "--threads=1")
    report = evaluate(program, corpus, weights)
    rows = [line.split("\t") for line in corpus.read_text().splitlines()[1:]]
    assert [[row["path"], row["text"]] for row in report["utterances"]] == rows
    assert report["wer"] == report["cer"] == 0
    assert report["loss"] < read_metrics(tmp_path)[0]["loss"] / 100

    by_beam = evaluate(program, corpus, weights, "--beam=10")
    assert by_beam["utterances"] == report["utterances"]

    paths, texts = zip(*reversed(rows), strict=True)
    done = run(program, "transcribe", "--weights", weights, *paths, cwd=corpus.parent)
    assert done.stdout == "".join(f"{text}\n" for text in texts)


def test_a_profile_nests_kernels_in_layers_in_steps(compiled: Compiled, corpus: Path, tmp_path: Path) -> None:
    program, trace = compiled("conformer_ctc", BUCKET), tmp_path / "trace.json"
    tables = run(
        program, "train", "--data", corpus, "--out", tmp_path, "--steps=2", "--profile", trace
    ).stdout
    slices = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    ends: list[int] = []
    for event in slices:
        start, end = round(1e3 * event["ts"]), round(1e3 * (event["ts"] + event["dur"]))
        depth = ["entry", "layer", "kernel"].index(event["cat"])
        assert all(earlier <= start for earlier in ends[depth:])
        assert depth == 0 or end <= ends[depth - 1]
        ends[depth:] = [end]
    assert [event["args"]["step"] for event in slices if event["name"] == "train"] == [1, 2]
    kernels = [event["args"] for event in slices if event["cat"] == "kernel"]
    planned = json.loads(run(program, "info", "--json").stdout)["buckets"][0]
    assert sum(kernel["flops"] for kernel in kernels) == 2 * planned["flops"]
    assert 0.9 < sum(kernel["bytes"] for kernel in kernels) / (2 * planned["moved_bytes"]) <= 1
    layer = "encoder.conformer_block.ffm1"
    assert layer in {event["name"] for event in slices}
    flops = (
        3 * 2 * 2 * (3 * 50) * 24 * 96
    )  # Three products for each of two dense layers, on 3 rows of 50 frames.
    assert re.search(rf"% +\S+ +{flops / 1e9:.3f} +\S+ +\S+ +\S+  {layer}\n", tables)


def test_a_recurrent_layer_stops_at_the_longest_row(compiled: Compiled, tmp_path: Path) -> None:
    def measure(name: str, *texts: str) -> tuple[int, int]:
        """The longest row's frames, and the encoder's launches."""
        folder = tmp_path / name
        folder.mkdir()
        manifest, trace = write_manifest(folder, ((text, "a") for text in texts)), folder / "trace.json"
        options = ("--data", manifest, "--out", folder / "run", "--steps=1", "--profile", trace)
        run(compiled("rnnt", BUCKET), "train", *options)
        with wave.open(str(folder / "0.wav")) as audio:
            frames = -(-audio.getnframes() // (RATE // 100))
        kernels = (
            event for event in json.loads(trace.read_text())["traceEvents"] if event.get("cat") == "kernel"
        )
        return frames, sum(kernel["args"]["of"].startswith("encoder") for kernel in kernels)

    short_frames, short_launches = measure("short", "ab")
    frames, launches = measure("long", "ab ca")
    assert measure("mixed", "ab ca", "ab") == (frames, launches)
    # One launch a frame backward, and forward one more, since these gates are not whole panels.
    assert (launches - short_launches) / (frames - short_frames) == 3


@pytest.mark.parametrize(("count", "most"), [(8, 0.15), (16, 0.08)])
def test_buckets_leave_little_of_real_lengths_as_padding(shared: Path, count: int, most: float) -> None:
    options = (f"--buckets={count}", "--data", shared / "librispeech/dev-clean.tsv")
    plan = json.loads(run(STAPES, "plan", ROOT / "bench/smallest.yml", *options, "--json").stdout)
    assert len(plan["buckets"]) == count
    assert most - 0.01 < plan["padding"] <= most


def test_transcribe_prints_nothing_if_a_file_is_bad(compiled: Compiled, corpus: Path, tmp_path: Path) -> None:
    program = compiled("conformer_ctc", BUCKET)
    run(program, "train", "--data", corpus, "--out", tmp_path, "--steps=1")
    files = (corpus.parent / "0.wav", corpus)
    done = run(program, "transcribe", "--weights", tmp_path / "last.safetensors", *files, status=1)
    assert done.stdout == ""
    assert f"'{corpus}'" in done.stderr


@pytest.mark.parametrize("model", ["conformer_ctc", "rnnt"])
def test_a_character_outside_the_vocabulary_is_named(compiled: Compiled, model: str, tmp_path: Path) -> None:
    manifest = write_manifest(tmp_path, [("ab", "ab"), ("abc", "aéc"), ("c", "C"), ("ba", "b7")])
    errors = refusals(compiled(model, BUCKET), manifest)
    assert errors.keys() == {3, 5}
    assert "'é' (U+00E9)" in errors[3]
    assert "'7' (U+0037)" in errors[5]


def test_a_row_with_too_few_frames_is_named_for_ctc_only(compiled: Compiled, tmp_path: Path) -> None:
    """The audio of "a" has five frames: enough for five labels, unless a blank must part two of them."""
    manifest = write_manifest(tmp_path, [("a", "abcab"), ("a", "abcabc"), ("a", "abbca")])
    program = compiled("conformer_ctc", BUCKET)
    errors = refusals(program, manifest)
    assert errors.keys() == {3, 4}
    assert all("gives 5 frames, and CTC needs 6" in cause for cause in errors.values())

    train = ("train", "--data", manifest, "--steps=1", "--out")
    run(program, *train, tmp_path / "ctc", "--skip-invalid")
    run(compiled("rnnt", BUCKET), *train, tmp_path / "transducer")
    (ctc,), (transducer,) = read_metrics(tmp_path / "ctc"), read_metrics(tmp_path / "transducer")
    assert ctc["loss"] > 0
    assert transducer["audio_seconds"] == pytest.approx(3 * ctc["audio_seconds"], rel=0.01)


def test_a_program_stands_alone(compiled: Compiled, corpus: Path, tmp_path: Path) -> None:
    """It needs no library of the compiler's, no file of its config, and no other program."""
    program = shutil.copy(compiled("conformer_transducer", BUCKET), tmp_path)
    assert not re.search(r" (LLVM|mlir|Py_)", run("nm", program).stdout)

    # Unlike ldd, the loader's own log also has the libraries that are opened later.
    environment = {"PATH": os.devnull, "LD_DEBUG": "files"}
    train = [program, "train", "--data", corpus, "--out=run", "--steps=1"]
    done = subprocess.run(train, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert len(read_metrics(tmp_path / "run")) == 1
    libraries = re.findall(r"file=(?:\S*/)?(lib\S+)", done.stderr)
    assert "libc.so.6" in libraries
    assert [name for name in libraries if re.search("(?i)llvm|mlir|python|hdf5|yaml|stapes", name)] == []


def test_a_stair_of_the_learning_rate_comes_on_its_step(
    compiled: Compiled, corpus: Path, tmp_path: Path
) -> None:
    """In f32, 41 * (1 / 41) is just below 1."""
    stairs = "{initial_learning_rate: 0.01, decay_steps: 41, decay_rate: 0.5, staircase: true}"
    key = "learning_config.optimizer_config.config.learning_rate"
    rate = f"{key}={{class_name: ExponentialDecay, config: {stairs}}}"
    run(compiled("rnnt", BUCKET, "--set", rate), "train", "--data", corpus, "--out", tmp_path, "--steps=42")
    assert [step["learning_rate"] for step in read_metrics(tmp_path)[40:]] == pytest.approx([0.01, 0.005])
