"""Replicas that MPI joins compute what one process does on their whole batch, and fail well."""

import functools
import json
import os
import re
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from harness import CONFIGS, STAPES, evaluate, read_metrics, run
from jobs import ADDRESSES, Network, assert_same_losses, children_of, logged_steps, mpirun, running, two_hosts
from safetensors.numpy import load_file

Compiled = Callable[..., Path]
RANDOM = ("--var=dropout=0.2", "--var=masks=2")
ONE_BUCKET = ("--buckets=1x9", *RANDOM)
ACCUMULATING = ("--buckets=0.45x3,1x9", *RANDOM, "--set=learning_config.ga_steps=3")
AVERAGING = "--set=learning_config.callbacks=[{class_name: AverageCheckpoints, config: {count: 3}}]"
MPI = "--collectives=mpi"
IDENTICAL = "replicas hold identical weights"
LIMIT = 4


def train(program: Path, data: Path, out: Path, *options: object) -> tuple[object, ...]:
    return (program, "train", "--data", data, "--out", out, "--threads=1", *options)


def results(out: Path) -> tuple[bytes, object]:
    return (out / "last.safetensors").read_bytes(), read_metrics(out)


@pytest.fixture(scope="module")
def seven(corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """In a copy of the corpus, since tests add files beside it."""
    manifest = shutil.copytree(corpus.parent, tmp_path_factory.mktemp("seven") / "data") / "seven.tsv"
    manifest.write_text("".join(corpus.read_text().splitlines(keepends=True)[:8]))
    return manifest


@pytest.fixture(scope="module")
def alone(compiled: Compiled, seven: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The run of one process, on batches of 8 with batch norm."""
    out = tmp_path_factory.mktemp("alone")
    run(*train(compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=8"), seven, out, "--steps=20"))
    return out


@pytest.fixture(scope="module")
def of_four(compiled: Compiled) -> Path:
    return compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=4", MPI)


@pytest.mark.parametrize("count", [2, 8])
def test_replicas_give_the_losses_of_one_process(
    compiled: Compiled, seven: Path, alone: Path, tmp_path: Path, count: int
) -> None:
    """Of two replicas one has a filler row, and of eight one has nothing else."""
    program = compiled("conformer_ctc", *ONE_BUCKET, f"--batch-size={8 // count}", MPI)
    messages = run(*mpirun(count), *train(program, seven, tmp_path, "--steps=20")).stderr
    assert_same_losses(tmp_path, alone)
    assert messages.count(f"the {count} {IDENTICAL}") == 1
    ours, theirs = load_file(tmp_path / "last.safetensors"), load_file(alone / "last.safetensors")
    variances = [name for name in theirs if name.endswith("/vars/3") and "optimizer" not in name]
    assert variances
    for name in variances:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-3)


@pytest.mark.parametrize(
    "extra", [(), ("--disable=combine_collectives",)] if "STAPES_ALL_TARGETS" in os.environ else [()]
)
def test_recomputation_repeats_no_sum(
    compiled: Compiled, seven: Path, alone: Path, tmp_path: Path, extra: tuple[str, ...]
) -> None:
    options = (*ONE_BUCKET, "--batch-size=4", MPI, *extra)

    def plan(*limit: str) -> tuple[int, object]:
        found = json.loads(
            run(STAPES, "plan", CONFIGS / "conformer_ctc.yml", "--json", *options, *limit).stdout
        )
        return found["buckets"][0]["flops"], found["all_reduces"]

    flops, sums = plan()
    limits = (f"--working-memory={round(1000 * 0.92**tries)}K" for tries in range(20))
    limit = next(limit for limit in limits if plan(limit)[0] > flops)
    assert plan(limit)[1] == sums
    program = compiled("conformer_ctc", *options, limit)
    assert IDENTICAL in run(*mpirun(2), *train(program, seven, tmp_path, "--steps=20")).stderr
    assert_same_losses(tmp_path, alone)


@pytest.mark.parametrize(
    "model", ["deepspeech2", "rnnt"] if "STAPES_ALL_TARGETS" in os.environ else ["deepspeech2"]
)
def test_accumulation_and_evaluation_are_shared(
    compiled: Compiled, corpus: Path, tmp_path: Path, model: str
) -> None:
    one, two = tmp_path / "one", tmp_path / "two"
    options = ("--steps=20", "--eval", corpus)
    run(*train(compiled(model, *ACCUMULATING, "--batch-size=2"), corpus, one, *options))
    program = compiled(model, *ACCUMULATING, "--batch-size=1", MPI, AVERAGING)
    messages = run(*mpirun(2), *train(program, corpus, two, *options)).stderr
    assert IDENTICAL in messages
    mean = evaluate(program, corpus, two / "average.safetensors")["loss"]
    assert f"eval of the mean at step 20 (epoch 12): loss {mean:.4g}," in messages
    assert_same_losses(two, one)
    last = json.loads((two / "eval.jsonl").read_text().splitlines()[-1])
    whole = evaluate(program, corpus, two / "last.safetensors")
    assert [last[key] for key in ("loss", "wer", "cer")] == pytest.approx(
        [whole[key] for key in ("loss", "wer", "cer")], rel=1e-7
    )


def test_large_gradients_travel_in_pieces(compiled: Compiled, corpus: Path, tmp_path: Path) -> None:
    """Three replicas, no power of two, have the same row. With local norms each is like one alone."""
    wide = (
        "--set=model_config.config.rnn_units=400",
        "--buckets=1x9",
        MPI,
        "--local-batch-norm",
        "--batch-size=1",
    )
    program = compiled("deepspeech2", *wide)
    sizes = [item["bytes"] for item in json.loads(run(program, "info", "--json").stdout)["all_reduces"]]
    assert 1 < len(sizes) <= 4
    assert max(sizes) > 2**21
    row, thrice = corpus.with_name("row.tsv"), corpus.with_name("thrice.tsv")
    row.write_text("3.wav\t0.3\tabc\n")
    thrice.write_text(row.read_text() * 3)
    run(*train(program, row, tmp_path / "one", "--steps=2"))
    assert IDENTICAL in run(*mpirun(3), *train(program, thrice, tmp_path / "three", "--steps=2")).stderr
    for got, want in zip(read_metrics(tmp_path / "three"), read_metrics(tmp_path / "one"), strict=True):
        assert (got["loss"], got["gradient_norm"]) == pytest.approx(
            (want["loss"], want["gradient_norm"]), rel=1e-4
        )


def test_a_run_resumes_on_another_number_of_replicas(
    compiled: Compiled, of_four: Path, seven: Path, alone: Path, corpus: Path, tmp_path: Path
) -> None:
    same = tmp_path / "same"
    run(*train(compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=8"), seven, same, "--steps=5"))
    assert "at step 5" in run(*mpirun(2), *train(of_four, seven, same, "--steps=20")).stderr
    assert_same_losses(same, alone)

    # Batches of 1, then of 3: the epoch's nine rows come once each, and so do the next one's.
    program, out = compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=1", MPI), tmp_path / "other"
    run(*train(program, corpus, out, "--steps=4"))
    run(*mpirun(3), *train(program, corpus, out, "--epochs=2"))
    steps = read_metrics(out)
    assert [step["epoch"] for step in steps[5:]] == pytest.approx([1, 4 / 3, 5 / 3, 2])
    seconds = [step["audio_seconds"] for step in steps]
    assert sum(seconds[:6]) == pytest.approx(sum(seconds[6:]))


def test_a_mismatch_is_refused(
    compiled: Compiled, of_four: Path, seven: Path, corpus: Path, tmp_path: Path
) -> None:
    other = compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=1", MPI)
    for second, difference in [
        (train(other, seven, tmp_path), "another program"),
        (train(of_four, corpus, tmp_path), "other rows in its data"),
        (train(of_four, seven, tmp_path, "--seed=1"), "another --seed"),
        (train(of_four, seven, tmp_path, "--eval", seven), "other --eval data"),
    ]:
        messages = run(*mpirun(1), *train(of_four, seven, tmp_path), ":", "-n", 1, *second, status=1).stderr
        assert f"error: it has {difference} than replica 0" in messages
        assert not list(tmp_path.iterdir())


def test_a_bad_row_is_named_once(of_four: Path, seven: Path, tmp_path: Path) -> None:
    manifest = seven.with_name("bad.tsv")
    manifest.write_text(seven.read_text() + "absent.wav\ta\n")
    assert (
        run(*mpirun(2), *train(of_four, manifest, tmp_path), status=1).stderr.count("bad.tsv:9: error") == 1
    )


def test_one_replicas_overflow_skips_the_update_on_all(of_four: Path, seven: Path, tmp_path: Path) -> None:
    """The last row is so loud that its spectrum is infinite. One of each epoch's two batches has it."""
    sound = np.full(2400, 1e30, "<f4").tobytes()
    form = np.array([16, 0x10003, 8000, 32000, 0x200004], "<u4").tobytes()
    chunks = b"WAVEfmt " + form + b"data" + len(sound).to_bytes(4, "little") + sound
    seven.with_name("loud.wav").write_bytes(b"RIFF" + len(chunks).to_bytes(4, "little") + chunks)
    manifest = seven.with_name("loud.tsv")
    manifest.write_text(seven.read_text() + "0.wav\ta\n" * 2 + "loud.wav\ta\n")
    messages = run(*mpirun(2), *train(of_four, manifest, tmp_path, "--epochs=2")).stderr
    assert sorted(step["gradient_norm"] is None for step in read_metrics(tmp_path)) == [
        False,
        False,
        True,
        True,
    ]
    assert messages.count("the update was skipped") == 2
    assert IDENTICAL in messages


def test_a_signal_to_one_replica_stops_all_at_one_step(of_four: Path, seven: Path, tmp_path: Path) -> None:
    with running(
        *mpirun(2), *train(of_four, seven, tmp_path, "--steps=1000000"), out=tmp_path, steps=3
    ) as job:
        os.kill(children_of(job.pid)[1], signal.SIGTERM)
        messages = job.communicate(timeout=60)[1]
    assert f"saved step {logged_steps(tmp_path)} " in messages
    assert IDENTICAL in messages


def test_audio_that_one_replica_loses_ends_the_job(of_four: Path, corpus: Path, tmp_path: Path) -> None:
    data, out = shutil.copytree(corpus.parent, tmp_path / "data"), tmp_path / "run"
    with running(
        *mpirun(2), *train(of_four, data / "rows.tsv", out, "--steps=1000000"), out=out, steps=3
    ) as job:
        (data / "8.wav").unlink()
        assert "rows.tsv:10: error: " in job.communicate(timeout=60)[1]
    assert job.returncode == 1


def test_a_program_without_collectives_says_so(compiled: Compiled, seven: Path, tmp_path: Path) -> None:
    program = compiled("conformer_ctc", *ONE_BUCKET, "--batch-size=8")
    messages = run(*mpirun(2), *train(program, seven, tmp_path), status=1).stderr
    assert "the program trains alone; compile it with --collectives mpi" in messages


def test_stapes_train_compiles_once_under_mpirun(seven: Path, alone: Path, tmp_path: Path) -> None:
    flags = (
        "--modeldir",
        tmp_path,
        "--data",
        seven,
        "--bs=4",
        "--steps=20",
        "--device-type=cpu",
        *ONE_BUCKET,
    )
    messages = run(*mpirun(2), STAPES, "train", CONFIGS / "conformer_ctc.yml", *flags).stderr
    assert IDENTICAL in messages
    assert_same_losses(tmp_path, alone)


@pytest.mark.parametrize("accumulation", [1, 8])
def test_upstreams_transducer_needs_few_all_reduces(shared: Path, accumulation: int) -> None:
    words = (STAPES, "plan", "examples/models/transducer/rnnt/small.yml.j2", "--buckets=1x4", MPI)
    words += (f"--set=learning_config.ga_steps={accumulation}",)
    plan = json.loads(run(*words, "--json", cwd=shared / "tfasr/v2").stdout)
    assert 1 < len(plan["all_reduces"]) <= 6
    assert {item["per"] for item in plan["all_reduces"]} == {"update"}
    assert sum(item["bytes"] for item in plan["all_reduces"]) / 4 == pytest.approx(
        plan["parameters"], rel=1e-4
    )
    text = run(*words, cwd=shared / "tfasr/v2").stdout
    assert all(f"{item['bytes']}  {item['values']}\n" in text for item in plan["all_reduces"])


def test_a_batch_norm_needs_one_all_reduce_each_way(of_four: Path, alone: Path) -> None:
    norms = sum(name.endswith("/vars/3") for name in load_file(alone / "last.safetensors"))
    assert len(json.loads(run(of_four, "info", "--json").stdout)["all_reduces"]) == 2 * norms + 1


def test_audio_that_differs_between_machines_is_named_before_step_1(
    of_four: Path, seven: Path, tmp_path: Path
) -> None:
    """Both rows are replica 0's to decode in the check."""
    copy = shutil.copytree(seven.parent, tmp_path / "copy")
    (copy / "0.wav").unlink()
    os.truncate(copy / "2.wav", 100)
    words = train(of_four, Path(seven.name), tmp_path / "run", "--steps=1", "--skip-invalid")
    with two_hosts(tmp_path) as network:
        first, second = (("-n", 1, "-wdir", folder, *words) for folder in (seven.parent, copy))
        messages = run(*network.mpirun(), *first, ":", "--host", ADDRESSES[1], *second, status=1).stderr
    sizes = [(seven.parent / name).stat().st_size for name in ("0.wav", "2.wav")]
    assert re.findall(r"replica 1 on second: seven.tsv:(.*)", messages) == [
        f"2: error: '0.wav' is missing on this machine, and has {sizes[0]} bytes on replica 0's",
        f"4: error: '2.wav' has 100 bytes on this machine, and has {sizes[1]} bytes on replica 0's",
    ]
    assert not (tmp_path / "run").exists()


def test_a_job_over_tcp_outlives_no_replica(of_four: Path, seven: Path, alone: Path, tmp_path: Path) -> None:
    out, whole = tmp_path / "broken", tmp_path / "whole"
    endless = train(
        of_four, seven, out, "--steps=1000000", f"--timeout-seconds={LIMIT}", "--checkpoint-seconds=1"
    )

    def break_job(
        network: Network, fault: Callable[[], None], *options: str, mpirun_ends: bool = True
    ) -> str:
        with running(*network.mpirun(), *options, *endless, out=out, steps=logged_steps(out) + 5) as job:
            fault()
            start = time.monotonic()
            while (
                network.processes(0, of_four)
                or network.processes(1, of_four)
                or (mpirun_ends and job.poll() is None)
            ):
                assert time.monotonic() - start < LIMIT + 30
                time.sleep(0.05)
            print(f"the job ended after {time.monotonic() - start:.1f} s")
            network.end_processes()
            network.set_link("up")
            messages = job.communicate()[1]
        assert job.returncode != 0
        return messages

    with two_hosts(tmp_path) as network:
        assert IDENTICAL in run(*network.mpirun(), *train(of_four, seven, out, "--steps=20")).stderr
        assert_same_losses(out, alone)
        assert "signal 9" in break_job(
            network, lambda: os.kill(network.processes(1, of_four)[0], signal.SIGKILL)
        )
        # mpirun has a limit of its own for a daemon that it cannot reach, which must be below ours.
        cut = functools.partial(network.set_link, "down")
        messages = break_job(network, cut, mpirun_ends=False)
        assert f"has waited {LIMIT} s for the other replicas" in messages
        (advice,) = re.findall("mpirun stays.*; give it (.*)", messages)
        messages = break_job(network, cut, *advice.split())
        assert "lost communication" in messages
        assert "mpirun stays" not in messages
        steps = f"--steps={logged_steps(out) + 2}"
        assert "resuming from" in run(*network.mpirun(), *train(of_four, seven, out, steps)).stderr
    run(*mpirun(2), *train(of_four, seven, whole, steps))
    assert results(out) == results(whole)
