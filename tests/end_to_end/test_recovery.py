"""Kills, old files and failed compiles, with a real program. tests/recovery has the rest, with a toy."""

import json
import os
import random
import shutil
import signal
import struct
import subprocess
import time
import wave
from pathlib import Path

import pytest
from harness import ROOT, STAPES, read_metrics, run

FILES = ROOT / "tests/recovery"
COMPILE = (STAPES, "compile", FILES / "tiny.yml")
BUCKETS = "--buckets=0.2x3"


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("tiny") / "program"
    run(*COMPILE, BUCKETS, "-o", path)
    return path


@pytest.fixture(scope="module")
def rows(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """format-1.safetensors is of a run on these, so they cannot change. An epoch has three batches."""
    folder = tmp_path_factory.mktemp("rows")
    texts = ["a", "b", "ab", "ba", "aba"]
    for index in range(len(texts)):
        samples = [place * place * (index + 1) % 8191 - 4096 for place in range(800 + 160 * index)]
        with wave.open(str(folder / f"{index}.wav"), "wb") as audio:
            audio.setparams((1, 2, 8000, 0, "NONE", ""))
            audio.writeframes(struct.pack(f"<{len(samples)}h", *samples))
    lines = [f"{index}.wav\t{text}\n" for index, text in enumerate(texts)]
    (folder / "rows.tsv").write_text("PATH\tTRANSCRIPT\n" + "".join(lines))
    return folder / "rows.tsv"


def train(program: Path, rows: Path, out: Path, *options: str) -> list[str]:
    return [
        str(program),
        "train",
        f"--data={rows}",
        f"--eval={rows}",
        f"--out={out}",
        "--threads=1",
        *options,
    ]


def logged_steps(out: Path) -> int:
    return (out / "metrics.jsonl").read_text().count("\n")


def saved_step(out: Path) -> int:
    if not (out / "last.safetensors").exists():
        return 0
    contents = (out / "last.safetensors").read_bytes()
    return int(json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])["__metadata__"]["step"])


def results(out: Path) -> dict[str, object]:
    """All but TensorBoard's events, which have the time in them."""
    paths = [path for path in out.rglob("*") if path.is_file() and "tfevents" not in path.name]
    return {str(path.relative_to(out)): path.read_bytes() for path in paths} | {
        "metrics.jsonl": read_metrics(out)
    }


def test_kills_at_random_moments_lose_nothing(program: Path, rows: Path, tmp_path: Path) -> None:
    """$STAPES_KILLS says how many. One in five counts from the start, and the others from some step."""
    chance, out, steps = random.Random(0), tmp_path / "killed", [0]
    for _ in range(int(os.environ.get("STAPES_KILLS", "10"))):
        interval = f"--checkpoint-seconds={chance.choice([0, 0, 0.002, 0.01])}"
        with subprocess.Popen(
            train(program, rows, out, "--steps=1000000", interval), stderr=subprocess.PIPE, text=True
        ) as process:
            assert process.stderr is not None
            said = ""
            if chance.random() < 0.8:
                while process.poll() is None and "/1000000 " not in said:
                    said += process.stderr.readline()
                goal = logged_steps(out) + chance.randrange(4)
                while process.poll() is None and logged_steps(out) < goal:
                    time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.005))
            process.kill()
            said += process.stderr.read()
        assert process.returncode == -signal.SIGKILL, said
        steps.append(saved_step(out))
    assert steps == sorted(steps)
    assert steps[-1] > 0
    end = f"--steps={logged_steps(out) + 7}"
    run(*train(program, rows, out, end))
    run(*train(program, rows, tmp_path / "whole", end))
    assert results(out) == results(tmp_path / "whole")
    assert len(results(out)) == 10
    print(f"{len(steps) - 1} kills, {len(set(steps)) - 1} checkpoints resumed from, {end}")


def test_a_checkpoint_of_format_1_still_resumes(program: Path, rows: Path, tmp_path: Path) -> None:
    """Never write it again. It is of step 4, from version 0.0.0, other buckets, and CUDA in bf16."""
    shutil.copy(FILES / "format-1.safetensors", tmp_path / "last.safetensors")
    weights = f"--weights={tmp_path}/last.safetensors"
    scores = run(program, "eval", f"--data={rows}", weights, "--json")
    assert (json.loads(scores.stdout)["loss"], scores.stderr) == (pytest.approx(7.461, rel=5e-3), "")
    said = run(*train(program, rows, tmp_path, "--steps=6")).stderr
    assert "at step 4" in said
    assert "the run had other batches (2 of 0.12x2, 2 of 0.3x4, 1 a step" in said
    assert [step["step"] for step in read_metrics(tmp_path)] == [5, 6]


def test_a_run_goes_on_with_another_target_and_precision(
    program: Path, rows: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_PTXAS", "")
    run(*COMPILE, BUCKETS, "--target=cuda", "--precision=bf16", "-o", tmp_path / "for_gpu")
    run(*train(program, rows, tmp_path, "--steps=1"))
    said = run(*train(tmp_path / "for_gpu", rows, tmp_path, "--steps=2")).stderr
    assert "warning" not in said
    assert "last.safetensors at step 1" in said
    assert saved_step(tmp_path) == 2


def test_a_refusal_names_the_key(rows: Path, tmp_path: Path) -> None:
    """The edge changes no shape, so only the checkpoint's config can tell."""
    checkpoint = shutil.copy(FILES / "format-1.safetensors", tmp_path / "last.safetensors")
    other = (
        BUCKETS,
        "--set=model_config.config.speech_config.upper_edge_hertz=3e3",
        "-o",
        tmp_path / "other",
    )
    run(*COMPILE, *other)
    for words in (
        train(tmp_path / "other", rows, tmp_path),
        (tmp_path / "other", "eval", "--data", rows, "--weights", checkpoint),
        (*COMPILE, *other[1:], "--buckets=0.2s", "--inference", "--weights", checkpoint),
    ):
        assert "speech_config.upper_edge_hertz is 4000 there and 3000 here" in run(*words, status=1).stderr


def test_a_checkpoint_is_exported_only_for_its_vocabulary_and_features(tmp_path: Path) -> None:
    export = (
        STAPES,
        "export",
        FILES / "tiny.yml",
        FILES / "format-1.safetensors",
        "-o",
        tmp_path / "a.weights.h5",
    )
    (tmp_path / "other.vocab").write_text("<blank>\nb\na\n")
    for setting, cause in {
        f"decoder_config.vocabulary={tmp_path}/other.vocab": "another vocabulary than the config's: label",
        "decoder_config.vocabulary=absent.vocab": "cannot read the vocabulary 'absent.vocab'",
        "model_config.config.speech_config.upper_edge_hertz=3000": "is 4000 there and 3000 here",
    }.items():
        assert cause in run(*export, "--set", setting, status=1).stderr
    assert not export[-1].exists()


def test_a_damaged_checkpoint_is_not_exported(tmp_path: Path) -> None:
    contents = (FILES / "format-1.safetensors").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    table = json.loads(contents[8:start])
    place = start + next(entry for name, entry in table.items() if "/vars/" in name)["data_offsets"][0]
    (tmp_path / "damaged").write_bytes(contents[:place] + b"oops" + contents[place + 4 :])
    export = (STAPES, "export", FILES / "tiny.yml", tmp_path / "damaged", "-o", tmp_path / "a.weights.h5")
    assert "the checkpoint is damaged" in run(*export, status=1).stderr


@pytest.mark.usefixtures("program")
def test_a_failed_compile_leaves_the_output_alone(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    keras, folder = tmp_path / "a.weights.h5", tmp_path / "out"
    run(STAPES, "export", FILES / "tiny.yml", FILES / "format-1.safetensors", "-o", keras)
    folder.mkdir()
    before = {folder / "program": b"old", folder / "program.pretrained.safetensors": b"its weights"}
    for path, contents in before.items():
        path.write_bytes(contents)
    (tmp_path / "linker").write_text('echo half >"$2"; exit 1\n')  # Its arguments start with -o FILE.
    monkeypatch.setenv("CC", f"sh {tmp_path}/linker")
    words = (*COMPILE, BUCKETS, f"--set=learning_config.pretrained={keras}", "-o", folder / "program")
    assert "could not link" in run(*words, status=1).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_two_compiles_at_once_mend_a_damaged_cache(
    program: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    cache = tmp_path / "cache"
    shutil.copytree(os.environ["STAPES_CACHE"], cache, copy_function=os.link, ignore=ignore_unsettled)
    monkeypatch.setenv("STAPES_CACHE", str(cache))
    words = [str(word) for word in (*COMPILE, BUCKETS, "-o", tmp_path / "program")]
    run(*words)
    (entry,) = (cache / "programs").iterdir()
    # The program's entry holds each of its kernels' objects, less their checksums.
    whole = entry.read_bytes()
    kernels = [
        path for path in sorted(cache.iterdir()) if path.is_file() and path.read_bytes()[:-32] in whole
    ]
    sound = {path: path.read_bytes() for path in [entry, *kernels[:4]]}
    first, second, third, fourth = list(sound.values())[1:]
    damaged = [bytes(len(whole)), b"", second[:-1], third[:99] + b"!" + third[100:], first]
    for path, contents in zip(sound, damaged, strict=True):
        path.unlink()
        path.write_bytes(contents)
    compiles = [subprocess.Popen(words, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in compiles] == [0, 0]
    assert (tmp_path / "program").read_bytes() == program.read_bytes()
    assert kernels[3].read_bytes() == fourth
    assert {path: path.read_bytes() for path in sound} == sound
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "program"]


def ignore_unsettled(_folder: str, names: list[str]) -> list[str]:
    """Other tests may be writing to the cache."""
    return [name for name in names if name == "programs" or name.endswith(".partial")]
