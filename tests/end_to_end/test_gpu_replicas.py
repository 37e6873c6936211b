"""CUDA programs on several emulated GPUs, under the stand-ins for the driver and NCCL."""

import json
import os
import signal
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from harness import STAPES, read_metrics, run, write_manifest
from jobs import assert_same_losses, children_of, logged_steps, mpirun, running

Compiled = Callable[..., Path]
RANDOM = ("--var=dropout=0.2", "--var=masks=2")
# Emulation is slow, so CI takes fewer steps, and one layer of upstream's encoder.
IS_THOROUGH = "STAPES_ALL_TARGETS" in os.environ
STEPS = 20 if IS_THOROUGH else 3
IDENTICAL = "replicas hold identical weights"


@pytest.fixture(autouse=True)
def stand_in(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_GPU_COUNT", "8")
    monkeypatch.setenv("STAPES_PTXAS", "")
    monkeypatch.setenv("STAPES_NCCL_LOG", str(tmp_path / "nccl.log"))


@pytest.fixture(scope="module")
def rows(tmp_path_factory: pytest.TempPathFactory) -> Path:
    texts = ["a", "b", "c", "ab", "ca", "bb", "cb"]
    return write_manifest(tmp_path_factory.mktemp("short"), zip(texts, texts, strict=True))


@pytest.fixture
def train(compiled: Compiled, rows: Path, tmp_path: Path) -> tuple[object, ...]:
    options = ("--target=cuda", "--precision=f32", "--collectives=nccl", "--batch-size=1")
    return (
        compiled("conformer_ctc", "--buckets=0.3x3", *RANDOM, *options),
        "train",
        "--data",
        rows,
        "--out",
        tmp_path / "run",
    )


def sums_in(log: Path) -> list[int]:
    """The bytes of each all-reduce that ran in a graph."""
    calls = [line.split() for line in log.read_text().splitlines()]
    return [int(size) for kind, size, how in calls if (kind, how) == ("all_reduce", "captured")]


def planned_sums(program: object) -> list[int]:
    return [item["bytes"] for item in json.loads(run(program, "info", "--json").stdout)["all_reduces"]]


def test_eight_gpus_give_the_losses_of_one_process(
    compiled: Compiled, train: tuple[object, ...], rows: Path, tmp_path: Path
) -> None:
    alone = compiled("conformer_ctc", "--buckets=1x9", *RANDOM, "--batch-size=8")
    run(alone, "train", "--data", rows, "--out", tmp_path / "alone", "--steps", STEPS, "--threads=1")
    messages = run(*train, "--devices=0,1,2,3,4,5,6,7", "--steps", STEPS).stderr
    assert_same_losses(tmp_path / "run", tmp_path / "alone")
    assert f"the 8 {IDENTICAL}" in messages
    assert "stand-in" not in messages
    assert sums_in(tmp_path / "nccl.log") == planned_sums(train[0]) * STEPS


def test_mpi_joins_gpus_as_devices_does(train: tuple[object, ...], rows: Path, tmp_path: Path) -> None:
    run(*train[:-1], tmp_path / "forked", "--devices=5,2", "--steps=2", "--eval", rows)
    run(*train, "--devices=0,1", "--steps=1")
    assert IDENTICAL in run(*mpirun(2), *train, "--steps=2", "--eval", rows).stderr
    for name in ("last.safetensors", "eval.jsonl"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "forked" / name).read_bytes()


def test_upstreams_command_takes_every_gpu(shared: Path, tmp_path: Path) -> None:
    widths = ("encoder_dmodel", "encoder_rnn_units", "prediction_embed_dim", "prediction_rnn_units")
    narrow = [f"--set=model_config.config.{key}=8" for key in (*widths, "joint_dim")]
    if not IS_THOROUGH:
        lists = ("encoder_reduction_positions=[post]", "encoder_reduction_factors=[6]", "encoder_nlayers=1")
        narrow += [f"--set=model_config.config.{setting}" for setting in lists]
        narrow.append("--set=data_config.eval_dataset_config=null")
    brief = ("--steps=1", "--buckets=1", "--bs=1", "--ga-steps=2")
    messages = run(
        *(STAPES, "train", "--mxp=auto", "--jit-compile", "--dataset-type=tfrecord"),
        "--config-path=examples/models/transducer/rnnt/small.yml.j2",
        *(f"--modeldir={tmp_path}", f"--datadir={shared}", *brief, *narrow),
        cwd=shared / "tfasr/v2",
    ).stderr
    assert f"the 8 {IDENTICAL}" in messages
    (step,) = read_metrics(tmp_path)
    assert np.isfinite(step["loss"])
    assert step["epoch"] == 1  # Twelve rows are a batch of 8 and one of 4.
    assert sums_in(tmp_path / "nccl.log") == planned_sums(tmp_path / "program")


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        (signal.SIGKILL, "replica 1 died of signal 9"),
        (signal.SIGSTOP, "has waited 2 s for the other replicas"),
    ],
    ids=["dead", "stalled"],
)
def test_a_lost_replica_ends_the_job(
    train: tuple[object, ...], tmp_path: Path, stop: signal.Signals, message: str
) -> None:
    endless = (*train, "--devices=0,1", "--steps=1000000", "--timeout-seconds=2")
    with running(*endless, out=tmp_path / "run", steps=1) as job:
        replicas = children_of(job.pid)
        os.kill(replicas[1], stop)
        assert message in job.communicate(timeout=32)[1]
    assert job.returncode == 1
    assert not any(Path(f"/proc/{replica}").exists() for replica in replicas)


def test_a_signal_saves_the_run(train: tuple[object, ...], tmp_path: Path) -> None:
    with running(*train, "--devices=0,1", "--steps=1000000", out=tmp_path / "run", steps=1) as job:
        job.terminate()
        messages = job.communicate(timeout=60)[1]
    assert job.returncode == -signal.SIGTERM
    assert f"saved step {logged_steps(tmp_path / 'run')} " in messages


def test_weights_that_part_are_found(train: tuple[object, ...], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STAPES_NCCL_FAULTY_RANK", "1")
    messages = run(*train, "--devices=0,1", "--steps=1").stderr
    assert "1 of the 2 replicas had other weights than replica 0" in messages
    assert IDENTICAL not in messages


@pytest.mark.parametrize(
    ("devices", "status", "message"),
    [
        ("0,0", 2, "--devices takes each GPU once, not '0,0'"),
        ("0,x", 2, "--devices takes up to 64 numbers of GPUs"),
        ("0,8", 1, "error: there is no GPU 8"),
        ("0,1", 1, "needs NCCL 2.9 or later, and this machine's is 2.8.4"),
    ],
)
def test_mistakes_are_named_once(
    train: tuple[object, ...], monkeypatch: pytest.MonkeyPatch, devices: str, status: int, message: str
) -> None:
    monkeypatch.setenv("STAPES_NCCL_VERSION", "2804")
    assert run(*train, "--devices", devices, status=status).stderr.count(message) == 1
