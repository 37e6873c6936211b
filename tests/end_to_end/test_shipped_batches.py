"""Programs and libraries that take several recordings, or windows, at once."""

import ctypes
import fcntl
import os
import re
import signal
import subprocess
import time
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import CONFIGS, RATE, STAPES, TRANSCRIPTS, run, unsanitized
from shipping import (
    CLIENT,
    LAST_TEXT,
    Shipped,
    assert_same_transcripts,
    files_of,
    pipe,
    write_wave,
)


@pytest.mark.parametrize("name", ["speech", "live", "windowed"])
def test_batches_change_no_transcript(
    shipped: Shipped, corpus: Path, pcm: bytes, name: str, tmp_path: Path
) -> None:
    short = [corpus.with_name(f"{index}.wav") for index in (3, 8, 0, 5, 1, 2, 0, 7, 6, 4)]
    pause = np.random.default_rng(0).normal(0, 330, RATE // 2).astype("<i2").tobytes()
    others = [
        write_wave(tmp_path / "pauses.wav", pause.join(path.read_bytes()[44:] for path in short)),
        write_wave(tmp_path / "overlaps.wav", 7 * pcm),
        write_wave(tmp_path / "no_frame.wav", pcm[:2]),
        write_wave(tmp_path / "fast.wav", np.frombuffer(pcm, "<i2").repeat(3).tobytes(), 3 * RATE),
    ]
    for search in ("--beam=1", "--n-best=3"):
        words = ("transcribe", "--json", search, *short, *others, "-", *short[:2])
        single, batched = (
            files_of(pipe(short[0].read_bytes(), shipped(name, *options), *words))
            for options in ((), ("--batch-size=3",))
        )
        assert_same_transcripts(batched, single)
        assert batched[1]["text"] == batched[-4]["text"] == LAST_TEXT
        assert all(len(file["tokens"]) > len(LAST_TEXT) for file in batched[10:12])


def test_only_a_cpu_skips_predictions_and_only_a_batch_has_two_loops(weights: Shipped) -> None:
    def loops(*options: str) -> dict[str, bool]:
        words = ("compile", CONFIGS / "rnnt.yml", "--inference", "--weights", weights("rnnt"))
        text = run(STAPES, *words, "--buckets=1s", "--emit=ir", *options).stdout
        entries = (entry.partition('"')[::2] for entry in text.split('entry "'))
        return {name: "= cond " in body for name, body in entries if name.startswith("greedy")}

    assert loops() == {"greedy": True}
    assert loops("--batch-size=2") == {"greedy": True, "greedy_single": True}
    assert loops("--batch-size=2", "--target=cuda") == {"greedy": False, "greedy_single": False}


def test_a_signal_between_recordings_leaves_a_whole_document(shipped: Shipped, recording: Path) -> None:
    """After a batch, the program waits for a pipe's header."""
    command = [shipped("speech", "--batch-size=3"), "transcribe", "--json", recording, recording, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as program:
        output = b""
        while output.count(b'"score"') < 2 and program.poll() is None:
            output += program.stdout.read(100)
        program.send_signal(signal.SIGTERM)
        output += program.communicate()[0]
    assert program.returncode == -signal.SIGTERM
    assert {file["text"] for file in files_of(output.decode())} == {LAST_TEXT}


def test_a_signal_loses_nothing_that_waits_for_a_slow_reader(shipped: Shipped, recording: Path) -> None:
    reader, writer = os.pipe()
    os.write(writer, b" " * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    command = [shipped("speech"), "transcribe", "--json", "--threads=1", recording, recording]
    with subprocess.Popen(command, stdout=writer) as program, os.fdopen(reader) as output:
        os.close(writer)

        def wait_for(condition: str) -> None:
            status = Path(f"/proc/{program.pid}/status")
            while program.poll() is None and not re.search(condition, status.read_text(), re.DOTALL):
                time.sleep(0.01)

        wait_for(r"State:\tS.*SigCgt:\t\w+[4-7c-f]\w{3}\n")  # It sleeps, with a handler for SIGTERM.
        program.send_signal(signal.SIGTERM)
        wait_for(r"ShdPnd:\t0+\n")
        assert files_of(output.read())
    assert program.returncode == -signal.SIGTERM


@unsanitized
def test_a_queue_runs_in_batches_and_outlasts_a_bad_recording(shipped: Shipped, corpus: Path) -> None:
    library = shipped("windowed", "--batch-size=3", "--emit=library") / "lib/libwindowed.so"
    audio = [CLIENT["read_wav"](corpus.with_name(f"{index}.wav"), RATE) for index in range(len(TRANSCRIPTS))]
    with CLIENT["Recognizer"](library) as recognizer:

        def queue(*recordings: Any) -> Any:
            raw = (CLIENT["RawRecording"] * len(recordings))(*(one.buffer_info() for one in recordings))
            recognizer.call("queue", recognizer.handle, raw, ctypes.c_size_t(len(raw)))
            return raw, recordings

        def assert_next_fails(message: str) -> None:
            with pytest.raises(RuntimeError, match=message):
                recognizer.ask("next")

        long = 3 * audio[8]
        texts = [one.text for one in recognizer.transcribe_all([*audio[:4], [], long, *audio[4:]])]
        assert texts == [*TRANSCRIPTS[:4], "", recognizer.transcribe(long).text, *TRANSCRIPTS[4:]]
        assert_next_fails("no recording is left")

        _held = queue(audio[3], array("f", [0, np.nan]), audio[4], audio[5])
        assert recognizer.ask("next").text == TRANSCRIPTS[3]
        assert_next_fails("sample 1 of the recording is not finite")
        assert recognizer.ask("next").text == TRANSCRIPTS[4]
        audio[5][0] = np.nan  # Too late, as it was heard with the one before.
        assert recognizer.ask("next").text == TRANSCRIPTS[5]

        for taken in (0, 1):
            _held = queue(*audio[:3])
            assert [recognizer.ask("next").text for _ in range(taken)] == TRANSCRIPTS[:taken]
            assert recognizer.feed(audio[8]).text + recognizer.finish().text == LAST_TEXT
            assert_next_fails("no recording is left")
        with pytest.raises(RuntimeError, match="`recordings` is NULL"):
            recognizer.call("queue", recognizer.handle, None, ctypes.c_size_t(1))
    with CLIENT["Recognizer"](library, CLIENT["Options"](max_tokens=3)) as recognizer:
        _held = queue(audio[8], audio[3])
        assert_next_fails("raise the option max_tokens")
        assert recognizer.ask("next").text == TRANSCRIPTS[3]
