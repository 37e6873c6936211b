"""Programs from --inference, and shipping for other processors."""

import json
import os
import platform
import re
import select
import signal
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from gpu_check import CASES, MORE_CASES
from harness import CONFIGS, RATE, ROOT, STAPES, run, unsanitized
from shipping import (
    FORGETFUL,
    LAST_TEXT,
    MODELS,
    Shipped,
    assert_same_transcripts,
    files_of,
    pipe,
    pkg_config,
    write_wave,
)

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs an x86-64 machine")


# ---- The program


@pytest.mark.parametrize("name", MODELS)
def test_it_says_what_the_program_that_trained_it_says(
    compiled: Shipped, weights: Shipped, shipped: Shipped, corpus: Path, name: str
) -> None:
    model = MODELS[name][0]
    paths, texts = zip(*(line.split("\t") for line in corpus.read_text().splitlines()[1:]), strict=True)
    trainer = (compiled(model, "--buckets=1x9"), "transcribe", "--weights", weights(model))
    theirs = files_of(run(*trainer, "--json", *paths, cwd=corpus.parent).stdout)
    ours = files_of(run(shipped(name), "transcribe", "--format=json", *paths, cwd=corpus.parent).stdout)
    assert [(file["path"], file["text"]) for file in ours] == list(zip(paths, texts, strict=True))
    assert_same_transcripts(ours, theirs)
    for own in ours:
        assert " ".join(word["text"] for word in own["words"]) == own["text"]
        times = [0, *(word[edge] for word in own["words"] for edge in ("start", "end")), own["seconds"]]
        assert name == "live" or times == sorted(times)


@pytest.mark.parametrize(
    "case", CASES + MORE_CASES if "STAPES_ALL_TARGETS" in os.environ else ["deepspeech2"]
)
def test_keras_weights_give_upstreams_tokens(shared: Path, case: str, tmp_path: Path) -> None:
    folder, program = shared / "conformance" / case, tmp_path / "program"
    options = ("--inference", "--weights", folder / "model.weights.h5", "--buckets=3s,4s")
    run(STAPES, "compile", folder / "config.yml", *options, "-o", program)
    paths = [line.split("\t")[0] for line in (folder.parent / "eval.tsv").read_text().splitlines()[1:]]
    files = files_of(run(program, "transcribe", "--beam=1", "--json", *paths, cwd=folder.parent).stdout)
    assert [file["tokens"] for file in files] == json.loads((folder / "expected.json").read_text())["eval"][
        "tokens"
    ]


def test_only_the_audio_is_left_to_compute(weights: Shipped) -> None:
    options = ("--inference", "--weights", weights("conformer_ctc"), "--buckets=1s", "--emit=schedule")
    schedule = run(STAPES, "compile", CONFIGS / "conformer_ctc.yml", *options).stdout
    assert re.search(r"dot .*/ffn1: loads .*pack", schedule)
    assert not re.search(r"(?m)^ *pack |state|init|relpe|positions|batch_normalization|dw_norm", schedule)


def test_buckets_share_their_weights_and_positions(weights: Shipped) -> None:
    words = (
        STAPES,
        "plan",
        CONFIGS / "conformer_ctc.yml",
        "--inference",
        "--weights",
        weights("conformer_ctc"),
        "--json",
    )
    one, three = (json.loads(run(*words, "--buckets", buckets).stdout) for buckets in ("2s", "0.5s,1s,2s"))
    assert 4 * one["parameters"] < one["weight_bytes"] == three["weight_bytes"]
    table = run(*words[:-1], "--buckets=2s").stdout
    assert re.search(r"\n\n +flops +moved +memory +launches  layer\n", table)  # With no empty column.


def test_default_buckets_follow_the_data(weights: Shipped, corpus: Path) -> None:
    def seconds(*options: object) -> list[float]:
        words = (
            "plan",
            CONFIGS / "rnnt.yml",
            "--inference",
            "--weights",
            weights("rnnt"),
            "--json",
            *options,
        )
        buckets = json.loads(run(STAPES, *words).stdout)["buckets"]
        assert {bucket["batch"] for bucket in buckets} == {1}
        return [bucket["seconds"] for bucket in buckets]

    ladder = seconds()
    assert (ladder[0], ladder[-1]) == (1, 30)
    assert max(np.divide(ladder[1:], ladder[:-1])) < 1.3
    assert seconds("--buckets=2") == [1, 30]
    assert seconds("--buckets=2x5,1s,2x9") == [1, 2]
    assert seconds("--data", corpus) == [pytest.approx(0.9, abs=0.1)]


@unsanitized
def test_it_stands_alone(shipped: Shipped) -> None:
    program = shipped("live")
    assert set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", program).stdout)) == {
        "libc.so.6",
        "libm.so.6",
    }
    assert not re.search("(?i)train|checkpoint|json_pack|sentencepiece|utf8proc", run("nm", program).stdout)
    assert "has no option --weights" in run(program, "transcribe", "--weights=w", "-", status=2).stderr
    assert "compiled with --inference" in run(program, "train", status=2).stderr
    streaming = json.loads(run(program, "info", "--json").stdout)["streaming"]
    assert f"{1000 * streaming['look_ahead_seconds']:.0f} ms" in run(program, "info").stdout


def test_a_pipe_gives_what_a_file_does(shipped: Shipped, recording: Path, pcm: bytes, tmp_path: Path) -> None:
    def heard(data: bytes, *options: object) -> Any:
        (file,) = files_of(pipe(data, shipped("speech"), "transcribe", "--json", *options))
        return file | {"path": None}

    whole, head = heard(b"", recording), recording.read_bytes()[:36]
    integers = np.frombuffer(pcm, "<i2")
    assert heard(recording.read_bytes() + b"LIST\x40\0\0\0" + b"\x7f" * 64, "-") == whole
    for length in (0, 0x7FFFF000, 0xFFFFFFFF):
        unfinished = head + b"JUNK\3\0\0\0abc\0data" + struct.pack("<I", length) + pcm
        (tmp_path / "unfinished.wav").write_bytes(unfinished)
        assert heard(unfinished, "/dev/stdin") == heard(b"", tmp_path / "unfinished.wav") == whole
    assert heard(pcm + b"\0", "--raw=s16le", "-") == whole
    assert (
        heard((integers / 32768).astype("<f4").repeat(2).tobytes(), "--raw=f32le", "--channels=2", "-")
        == whole
    )

    write_wave(tmp_path / "fast.wav", integers.repeat(3).tobytes(), 3 * RATE)
    resampled = heard(integers.repeat(3).tobytes(), "--raw=s16le", f"--rate={3 * RATE}", "-")
    assert resampled == heard(b"", tmp_path / "fast.wav")
    assert (resampled["text"], resampled["seconds"]) == (LAST_TEXT, whole["seconds"])


def test_a_file_on_standard_input_may_have_any_format(shipped: Shipped, shared: Path) -> None:
    path, transcribe = (
        next((shared / "an4/audio").glob("*.flac")),
        [shipped("speech"), "transcribe", "--json"],
    )
    with path.open("rb") as audio:
        (file,) = files_of(
            subprocess.run([*transcribe, "-"], stdin=audio, capture_output=True, check=True).stdout
        )
    assert [file | {"path": str(path)}] == files_of(run(*transcribe, path).stdout)


def test_a_bad_pipe_is_named(shipped: Shipped, recording: Path) -> None:
    transcribe = (shipped("speech"), "transcribe", "-")
    assert "standard input does not start as plain WAV" in pipe(b"fLaC" * 20, *transcribe, status=1)
    assert "is cut off after 0.50 s of 0." in pipe(recording.read_bytes()[: 45 + RATE], *transcribe, status=1)
    assert "not finite" in pipe(struct.pack("<2f", 0, np.nan), *transcribe, "--raw=f32le", status=1)


def test_a_streaming_model_answers_before_its_input_ends(shipped: Shipped, pcm: bytes) -> None:
    command = [shipped("live"), "transcribe", "--raw=s16le", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as program:
        program.stdin.write(pcm)
        assert select.select([program.stdout], [], [], 60)[0]
        early = program.stdout.read(100)
        program.send_signal(signal.SIGTERM)
        rest, _ = program.communicate()
    assert early
    assert LAST_TEXT.startswith((early + rest).decode().removesuffix("\n"))
    assert (rest[-1:], program.returncode) == (b"\n", -signal.SIGTERM)


def test_subtitles_and_n_best_lists(shipped: Shipped, recording: Path) -> None:
    def printed(*options: str) -> str:
        return run(shipped("speech"), "transcribe", recording, *options).stdout

    (file,) = files_of(printed("--json", "--n-best=3"))
    start, end = (
        f"{seconds:06.3f}"
        for seconds in (files_of(printed("--json"))[0]["words"][0]["start"], file["seconds"])
    )
    assert printed("--format=vtt") == f"WEBVTT\n\n00:00:{start} --> 00:00:{end}\n{LAST_TEXT}\n\n"
    assert printed("--format=srt") == f"1\n00:00:{start} --> 00:00:{end}\n{LAST_TEXT}\n\n".replace(".", ",")
    texts, scores = zip(*(guess.values() for guess in file["n_best"]), strict=True)
    assert (texts[0], scores[0]) == (LAST_TEXT, file["score"])
    assert len(set(texts)) == len(texts) > 1
    assert list(scores) == sorted(scores, reverse=True)
    lines = [f"{rank + 1}\t{scores[rank]:.4f}\t{text}" for rank, text in enumerate(texts)]
    assert printed("--n-best=3").splitlines() == lines


@unsanitized
@pytest.mark.parametrize("name", MODELS | FORGETFUL)
def test_an_hour_takes_the_memory_of_a_minute(
    shipped: Shipped, pcm: bytes, name: str, tmp_path: Path
) -> None:
    """CI takes ten minutes for the hour."""
    minute, peaks = (pcm * 100)[: 2 * 60 * RATE], []
    command = [shipped(name), "transcribe", "--raw=s16le", "--json", "--threads=1", "-"]
    with (
        (tmp_path / "out").open("wb") as out,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out) as program,
    ):
        for minutes in (1, 59 if "STAPES_ALL_TARGETS" in os.environ else 9):
            program.stdin.write(minute * minutes)
            peaks.append(
                int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{program.pid}/status").read_text())[1])
            )
    assert peaks[1] < 1.1 * peaks[0]
    (file,) = files_of((tmp_path / "out").read_text())
    assert file["seconds"] == 60 * (1 + minutes)
    # An RNN that has only heard single seconds may drift into silence, streamed or whole. The others cannot.
    assert file["words"][-1]["end"] > (0 if name == "live" else file["seconds"] - 5)


def test_weights_that_do_not_fit_are_refused(weights: Shipped, tmp_path: Path) -> None:
    words = (
        STAPES,
        "compile",
        CONFIGS / "conformer_ctc.yml",
        "--emit=library",
        "--buckets=1s",
        "-o",
        tmp_path / "out",
    )
    assert "missing in the file" in run(*words, "--weights", weights("rnnt"), status=1).stderr
    damaged = bytearray(weights("conformer_ctc").read_bytes())
    damaged[8 + struct.unpack_from("<Q", damaged)[0]] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    assert "is damaged" in run(*words, "--weights", tmp_path / "damaged", status=1).stderr
    assert not (tmp_path / "out").exists()


# ---- Other processors


@on_x86
@unsanitized
def test_aarch64_gives_the_same_tokens(shipped: Shipped, pcm: bytes, tmp_path: Path) -> None:
    emulator = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
    packages = [
        shipped(name, "--emit=library", "--arch=aarch64") / f"lib/pkgconfig/{name}.pc" for name in MODELS
    ]
    source = Path(__file__).with_name("two_libraries.c")
    run("aarch64-linux-gnu-gcc", source, *pkg_config(*packages), "-o", tmp_path / "both")
    folders = "LD_LIBRARY_PATH=" + ":".join(str(package.parents[1]) for package in packages)
    assert pipe(pcm, *emulator, "-E", folders, tmp_path / "both").startswith(4 * f"{LAST_TEXT}\n")
    words = ("transcribe", "--raw=s16le", "--json", "-")
    (theirs,) = files_of(pipe(3 * pcm, *emulator, shipped("live", "--arch=aarch64"), *words))
    (ours,) = files_of(pipe(3 * pcm, shipped("live"), *words))
    assert theirs["tokens"] == ours["tokens"]
    assert theirs["score"] == pytest.approx(ours["score"], abs=2e-3)


@on_x86
@unsanitized
@pytest.mark.parametrize(
    ("arch", "processor", "lacks"),
    [("v3", "Nehalem", "AVX2"), ("v3", "Haswell,-f16c", "F16C"), ("v4", "Haswell", "AVX-512")],
)
def test_a_processor_that_lacks_the_instructions_is_told(
    shipped: Shipped, pcm: bytes, tmp_path: Path, arch: str, processor: str, lacks: str
) -> None:
    emulator, arch = ("qemu-x86_64", "-cpu", processor), f"x86-64-{arch}"
    package = shipped("speech", "--emit=library", f"--arch={arch}") / "lib/pkgconfig/speech.pc"
    run(
        "cc",
        "-static",
        ROOT / "examples/client.c",
        *pkg_config("--static", package),
        "-o",
        tmp_path / "client",
    )
    for command in (
        (shipped("speech", f"--arch={arch}"), "transcribe", "--raw=s16le", "-"),
        (tmp_path / "client",),
    ):
        assert f"compiled for {arch}, but this processor lacks {lacks}" in pipe(
            pcm, *emulator, *command, status=1
        )


@unsanitized
@pytest.mark.parametrize(("name", "precision"), [("speech", "bf16"), ("live", "tf32")])
def test_cuda_under_the_stand_in_driver(
    shipped: Shipped, recording: Path, name: str, precision: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("STAPES_PTXAS", "")
    options = ("--target=cuda", f"--precision={precision}", "--batch-size=2")
    library = shipped(name, *options, "--emit=library") / f"lib/lib{name}.so"
    assert "libcuda" not in run("readelf", "-d", library).stdout
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    assert run(sys.executable, ROOT / "examples/client.py", library, recording).stdout == f"{LAST_TEXT}\n"
    words = ("transcribe", "--json", "-", recording.with_name("3.wav"), recording)
    ours, theirs = (
        files_of(pipe(recording.read_bytes(), program, *words))
        for program in (shipped(name), shipped(name, *options))
    )
    for own, other in zip(ours, theirs, strict=True):
        assert other["tokens"] == own["tokens"]
        assert other["score"] == pytest.approx(own["score"], rel=0.05, abs=2e-4)
