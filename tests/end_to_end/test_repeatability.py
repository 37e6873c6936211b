"""A result depends on the data and the seed, and not on threads, stops or buckets."""

import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import CONFIGS, STAPES, evaluate, read_metrics, run

Compiled = Callable[..., Path]
RANDOM_TRAINING = ("--var=dropout=0.2", "--var=masks=2", "--set=learning_config.ga_steps=3")
# These hold four and five of the corpus's rows. So an epoch has five batches, one of them with a filler row,
# and steps of three batches reach across its end.
TWO_BUCKETS = ("--buckets=0.45x3,1x9", "--batch-size=2")


@pytest.fixture
def program(compiled: Compiled, model: str) -> Path:
    return compiled(model, *TWO_BUCKETS, *RANDOM_TRAINING)


def train(program: Path, corpus: Path, out: Path, *options: object) -> tuple[bytes, object]:
    """All that a run leaves behind."""
    run(program, "train", "--data", corpus, "--out", out, *options)
    return (out / "last.safetensors").read_bytes(), read_metrics(out)


def test_threads_change_no_bit(program: Path, corpus: Path, tmp_path: Path) -> None:
    one, two, three = (
        train(program, corpus, tmp_path / str(threads), "--steps=6", "--threads", threads)
        for threads in (1, 2, 3)
    )
    assert one == two == three


def test_compiling_quickly_changes_no_bit(
    corpus: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    programs = [tmp_path / "0", tmp_path / "1"]
    for program in programs:
        monkeypatch.setenv("STAPES_QUICK_COMPILE", program.name)
        run(STAPES, "compile", CONFIGS / "conformer_ctc.yml", "-o", program, *TWO_BUCKETS, *RANDOM_TRAINING)
    optimized, quick = (train(path, corpus, path.with_suffix(".run"), "--steps=3") for path in programs)
    assert programs[0].stat().st_size < programs[1].stat().st_size
    assert optimized == quick


def test_resuming_changes_no_bit(program: Path, corpus: Path, tmp_path: Path) -> None:
    whole = train(program, corpus, tmp_path / "whole", "--steps=7")
    for steps, threads in [(1, 1), (2, 3), (4, 2)]:
        assert train(program, corpus, tmp_path / "parts", "--steps", steps, "--threads", threads) != whole
    assert train(program, corpus, tmp_path / "parts", "--steps=7") == whole


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_signal_changes_no_bit(
    compiled: Compiled, corpus: Path, tmp_path: Path, stop: signal.Signals
) -> None:
    program, out = compiled("conformer_ctc", *TWO_BUCKETS, *RANDOM_TRAINING), tmp_path / "stopped"
    train(program, corpus, out, "--steps=2")
    endless = [program, "train", "--data", corpus, "--out", out, "--steps=1000000"]

    def logged_steps() -> int:
        return (out / "metrics.jsonl").read_text().count("\n")

    with subprocess.Popen(endless, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and logged_steps() < 5:
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == -stop
    steps = f"--steps={logged_steps() + 2}"
    assert train(program, corpus, out, steps) == train(program, corpus, tmp_path / "whole", steps)


@pytest.mark.parametrize("without", ["--var=dropout=0.2", "--var=masks=2"])
def test_dropout_and_masks_are_at_work(
    compiled: Compiled, corpus: Path, tmp_path: Path, without: str
) -> None:
    """The tests above would show little if they were not."""
    train(compiled("deepspeech2", *TWO_BUCKETS, *RANDOM_TRAINING), corpus, tmp_path / "with", "--steps=1")
    others = [option for option in RANDOM_TRAINING if option != without]
    train(compiled("deepspeech2", *TWO_BUCKETS, *others), corpus, tmp_path / "without", "--steps=1")
    assert read_metrics(tmp_path / "with")[0]["loss"] != read_metrics(tmp_path / "without")[0]["loss"]


def test_the_seed_changes_the_run(program: Path, corpus: Path, tmp_path: Path) -> None:
    for seed in "01":
        train(program, corpus, tmp_path / seed, "--steps=1", "--seed", seed)
    assert read_metrics(tmp_path / "0")[0]["loss"] != read_metrics(tmp_path / "1")[0]["loss"]


def test_the_bucket_changes_no_result(
    compiled: Compiled, model: str, program: Path, corpus: Path, tmp_path: Path
) -> None:
    train(program, corpus, tmp_path, "--steps=100", "--threads=1")
    roomy = compiled(model, "--buckets=2.37x23", "--batch-size=5")
    want, got = (
        evaluate(each, corpus, tmp_path / "last.safetensors")["utterances"] for each in (program, roomy)
    )
    assert any(row["tokens"] for row in want)
    assert [row["tokens"] for row in got] == [row["tokens"] for row in want]
    # A sum's order follows its shape, so the last bits may differ.
    assert [row["loss"] for row in got] == pytest.approx([row["loss"] for row in want], rel=1e-5, abs=1e-5)
