"""Each kind of manifest gives one result, `stapes data` finds what `train` does, and silence trains."""

import json
import math
import re
import shutil
import wave
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import CONFIGS, RATE, STAPES, evaluate, read_metrics, run, write_manifest

Compiled = Callable[..., Path]
BUCKET = "--buckets=1x9"
CONFIG = CONFIGS / "conformer_ctc.yml"


def write_wav(path: Path, samples: bytes) -> None:
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        audio.writeframes(samples)


def write_every_kind(corpus: Path, folder: Path) -> list[Path]:
    """The corpus again. Where a kind has segments, they are cut from one recording."""
    rows = [line.split("\t") for line in corpus.read_text().splitlines()[1:]]
    clips = shutil.copytree(
        corpus.parent, folder / "clips", ignore=lambda _, names: set(names) - dict(rows).keys()
    )
    joined, spans = b"", []
    for path, _ in rows:
        with wave.open(str(clips / path)) as audio:
            spans.append((len(joined) / 2 / RATE, audio.getnframes() / RATE))
            joined += audio.readframes(audio.getnframes())
    write_wav(folder / "all é.wav", joined)
    segments = [(path, text, *span) for (path, text), span in zip(rows, spans, strict=True)]
    files = {
        "nemo.json": [
            json.dumps(
                {"audio_filepath": "all e\u0301.wav", "offset": start, "duration": seconds, "text": text}
            )
            for _, text, start, seconds in segments
        ],
        "voice.tsv": [
            "client_id\tpath\tsentence\tup_votes",
            *(f"x\t{path}\t{text}\t2" for path, text in rows),
        ],
        "clips/metadata.csv": [
            "Transcription;Duration;file_name",
            *(f"{text};7,5;{path}" for path, text in rows),
        ],
        "clips/1-1.trans.txt": [f"{Path(path).stem} {text.upper()}" for path, text in rows],
        "kaldi/wav.scp": ["all ../all é.wav"],
        "kaldi/segments": [f"{path} all {start} {start + seconds}" for path, _, start, seconds in segments],
        "kaldi/text": [f"{path} {text}" for path, text in rows],
    }
    (folder / "kaldi").mkdir()
    for index, (name, lines) in enumerate(files.items()):
        (folder / name).write_text("\r\n".join(lines), encoding=("utf-8-sig", "utf-16")[index % 2])
    return [folder / name for name in ("nemo.json", "voice.tsv", "clips", "clips/1-1.trans.txt", "kaldi")]


def test_every_kind_of_manifest_gives_the_same(compiled: Compiled, corpus: Path, tmp_path: Path) -> None:
    program = compiled("conformer_ctc", BUCKET)

    def results(manifest: Path) -> object:
        out = tmp_path / f"run of {manifest.name}"
        run(program, "train", "--data", manifest, "--out", out, "--steps=4", "--threads=1")
        scores = evaluate(program, manifest, out / "last.safetensors")["utterances"]
        census = json.loads(run(STAPES, "data", CONFIG, "--data", manifest, "--json").stdout)
        plan = run(STAPES, "plan", CONFIG, "--data", manifest, "--buckets=1", "--json").stdout
        run(STAPES, "vocab", "--type=characters", "--data", manifest, "-o", out / "vocab")
        lengths = [census[key] for key in ("rows", "usable", "hours", "seconds", "tokens")]
        return read_metrics(out), [row["loss"] for row in scores], lengths, plan, (out / "vocab").read_text()

    expected = results(corpus)
    for manifest in write_every_kind(corpus, tmp_path):
        assert results(manifest) == expected, manifest


def test_stapes_data_names_the_rows_that_train_refuses(compiled: Compiled, tmp_path: Path) -> None:
    texts = ["ab", "aéc7é", "7", "abcabc", "abc abc abc", "ca", "b", "é"]
    manifest = write_manifest(
        tmp_path, zip(["ab", "abc", "a", "a", "abcabcabca", "ca", "b", "b"], texts, strict=True)
    )
    write_wav(tmp_path / "0.wav", bytes(2 * RATE))
    write_wav(tmp_path / "5.wav", bytes(RATE))
    (tmp_path / "6.wav").write_bytes(b"")
    (tmp_path / "7.wav").unlink()
    command = (STAPES, "data", CONFIG, "--data", manifest)
    census = json.loads(run(*command, BUCKET, "--json", status=1).stdout)
    train = (compiled("conformer_ctc", BUCKET), "train", "--data", manifest, "--out", tmp_path / "run")
    refusals = re.findall(r"^(.*):(\d+): error: (.*)", run(*train, status=1).stderr, re.MULTILINE)
    assert [(row["file"], str(row["line"]), row["cause"]) for row in census["unusable"]] == refusals
    assert [row["path"] for row in census["unusable"]] == [f"{index}.wav" for index in (1, 2, 3, 4, 6, 7)]
    assert (census["rows"], census["usable"], census["hours"]) == (8, 2, pytest.approx(1.5 / 3600))
    assert [census["seconds"][key] for key in ("min", "median", "max", "mean")] == [0.5, 0.5, 1, 0.75]
    unknown = [
        (each["character"], each["count"], [row["line"] for row in each["rows"]])
        for each in census["unknown_characters"]
    ]
    assert unknown == [("é", 3, [3, 9]), ("7", 2, [3, 4])]

    # Without --buckets, the long row would get one.
    text = run(*command, status=1).stdout
    assert "3 of 8 rows can be used" in text
    assert f"'é' (U+00E9): 3 times, in {manifest}:3, 9\n" in text
    assert f"{manifest}:8: '{tmp_path}/6.wav' is empty\n" in text


@pytest.mark.parametrize(
    "features",
    [
        "normalize_signal=true normalize_zscore=true",
        "normalize_zscore=true zscore_over=frequency normalize_min_max=true log_base=db top_db=80",
        "normalize_zscore=true zscore_over=utterance feature_type=mfcc",
    ],
)
def test_digital_silence_trains(compiled: Compiled, features: str, tmp_path: Path) -> None:
    settings = [f"--set=model_config.config.speech_config.{setting}" for setting in features.split()]
    write_wav(tmp_path / "silence.wav", bytes(RATE))
    manifest = tmp_path / "rows.csv"
    manifest.write_text("path,text\nsilence.wav,ab\nsilence.wav,\n")
    program = compiled("deepspeech2", BUCKET, *settings)
    messages = run(program, "train", "--data", manifest, "--out", tmp_path, "--steps=5").stderr
    assert "rows.csv:3: warning: the transcript is empty, in 1 of 2 rows" in messages
    assert (
        json.loads(run(STAPES, "data", CONFIG, "--data", manifest, "--json").stdout)["empty_transcripts"] == 1
    )
    steps = read_metrics(tmp_path)
    assert all(math.isfinite(step["loss"] + step["gradient_norm"]) for step in steps)
    assert steps[-1]["loss"] < steps[0]["loss"]
