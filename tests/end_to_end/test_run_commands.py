"""`stapes train` and `stapes test`, as someone who comes from TensorFlowASR uses them."""

import fcntl
import gzip
import json
import random
import shutil
from pathlib import Path

import jiwer
import numpy as np
import pytest
from harness import CONFIGS, STAPES, evaluate, read_metrics, run, write_manifest
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CONFIG = """\
{% include "deepspeech2.yml" %}
data_config:
  train_dataset_config:
    data_paths: [{{ datadir }}/rows.tsv, {{ datadir }}/absent.tsv]
    tfrecords_dir: {{ datadir }}/tfrecords
    shuffle: true
  eval_dataset_config:
    data_paths: [{{ datadir }}/rows.tsv]
  test_dataset_configs:
    - {name: clean, data_paths: [{{ datadir }}/rows.tsv]}
    - {name: other, data_paths: [{{ datadir }}/other/rows.tsv]}
"""
CALLBACKS = """[
    {class_name: ModelCheckpoint, config: {filepath: "run/c/{epoch:02d}.h5", save_weights_only: true}},
    {class_name: TensorBoard, config: {log_dir: run/board, update_freq: 2, histogram_freq: 2}}]"""
ONE_BUCKET = "--buckets=1x9"


@pytest.fixture(scope="module")
def project(corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with config.yml, and data in `data`."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(CONFIGS, folder, dirs_exist_ok=True)
    shutil.copytree(corpus.parent, folder / "data")
    (folder / "config.yml").write_text(CONFIG)
    return folder


def stapes(project: Path, command: str, *flags: object, status: int = 0) -> tuple[str, str]:
    words = (command, "--config_path", "config.yml", "--datadir=data", "--threads=1", *flags)
    done = run(STAPES, *words, cwd=project, status=status)
    return done.stdout, done.stderr


@pytest.fixture(scope="module")
def trained(project: Path) -> Path:
    """A run of four epochs, in two parts."""
    callbacks = "--set=learning_config.callbacks=" + CALLBACKS
    for epochs in (3, 4):
        _, messages = stapes(
            project, "train", "run", ONE_BUCKET, callbacks, "--dataset_type", "tfrecord", "--epochs", epochs
        )
    assert "resuming from run/last.safetensors at step 9" in messages
    assert "there is no data/tfrecords/train*.tfrecord), so its manifests are read" in messages
    assert "warning: the manifest 'data/absent.tsv' does not exist" in messages
    return project / "run"


def test_a_refused_run_leaves_the_program_alone(project: Path, trained: Path) -> None:
    before = (trained / "program").stat().st_ino
    with (trained / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another run is training" in stapes(project, "train", "run", ONE_BUCKET, status=1)[1]
    for other in ("rnn_units=9", "rnn_dropout=0.25"):
        setting = f"--set=model_config.config.{other}"
        messages = stapes(project, "train", "run", ONE_BUCKET, setting, status=1)[1]
        assert f"there and {other.partition('=')[2]} here" in messages
    assert (trained / "program").stat().st_ino == before


def test_a_run_resumes_with_an_option_that_changes_nothing(project: Path, trained: Path) -> None:
    shutil.copytree(trained, project / "resumed")
    idle = "--set=model_config.config.speech_config.use_librosa_like_stft=true"
    assert "resuming from" in stapes(project, "train", "resumed", ONE_BUCKET, idle, "--epochs=5")[1]


def test_upstreams_command_trains(shared: Path, tmp_path: Path) -> None:
    """The model is narrowed, and the rest is as TensorFlowASR's tutorial has it."""
    widths = ("encoder_dmodel", "encoder_rnn_units", "prediction_embed_dim", "prediction_rnn_units")
    narrow = [f"--set=model_config.config.{key}=8" for key in (*widths, "joint_dim")]
    done = run(
        *(STAPES, "train", "--mxp=auto", "--jit-compile", "--dataset-type=tfrecord"),
        "--config-path=examples/models/transducer/rnnt/small.yml.j2",
        *(f"--modeldir={tmp_path}", f"--datadir={shared}", "--steps=2", "--buckets=1", *narrow),
        cwd=shared / "tfasr/v2",
    )
    steps = read_metrics(tmp_path)
    assert [step["step"] for step in steps] == [1, 2]
    assert all(np.isfinite(step["loss"]) for step in steps)
    assert "training on 12 utterances" in done.stderr
    assert (
        "'train' disagrees with the data, which is what counts: num_entries is 12, not 281241" in done.stderr
    )
    assert (tmp_path / "eval.jsonl").read_text().count("\n") == 2
    assert len(list(tmp_path.glob("checkpoints/0?.safetensors"))) == 2

    # A record's audio is that of its file, however the shard is packed.
    shard, plain = shared / "tfrecords/eval_1.tfrecord", tmp_path / "plain"
    plain.write_bytes(gzip.decompress(shard.read_bytes()))
    program, weights = tmp_path / "program", tmp_path / "last.safetensors"
    rows = evaluate(program, shard, weights)["utterances"]
    lines = "".join(f"{shared / row['path']}\t{row['reference']}\n" for row in rows)
    (tmp_path / "rows.tsv").write_text("PATH\tTRANSCRIPT\n" + lines)
    assert evaluate(program, plain, weights)["utterances"] == rows
    from_files = evaluate(program, tmp_path / "rows.tsv", weights)["utterances"]
    assert [row["loss"] for row in from_files] == [row["loss"] for row in rows]


def test_other_evaluation_data_resumes_a_run(project: Path, tmp_path: Path) -> None:
    """The later rows would have had a say in the bucket, and one of them does not fit it."""
    flags = ("--modeldir", tmp_path / "run", "--buckets=1", "--data", "data/rows.tsv")
    stapes(project, "train", *flags, "--steps=1")
    longer = write_manifest(tmp_path, [("a", "a"), ("abc abc abc a", "abc abc abc a")])
    own = ("--weights", tmp_path / "run/last.safetensors", "--checkpoint_seconds=0.5")
    _, messages = stapes(project, "train", *flags, "--steps=2", "--eval", longer, *own)
    assert "resuming from" in messages
    assert "--weights only starts a new run" in messages
    assert "has no effect" not in messages
    assert "eval at step 2" in messages


def test_tensorboard_reads_the_events(trained: Path) -> None:
    train, validation = (
        EventAccumulator(str(trained / "board" / part), size_guidance={"histograms": 0}).Reload()
        for part in ("train", "validation")
    )
    losses = [step["total_loss"] for step in read_metrics(trained)]
    assert [event.step for event in train.Scalars("batch_loss")] == [2, 4, 6, 8, 10, 12]
    assert [event.value for event in train.Scalars("batch_loss")] == pytest.approx(losses[1::2])
    means = np.reshape(losses, (4, 3)).mean(axis=1)
    assert {event.step: event.value for event in train.Scalars("epoch_loss")} == pytest.approx(
        dict(enumerate(means))
    )
    scores = [json.loads(line) for line in (trained / "eval.jsonl").read_text().splitlines()]
    for key in ("loss", "wer", "cer"):
        values = [event.value for event in validation.Scalars(f"epoch_{key}")]
        assert values == pytest.approx([score[key] for score in scores])
    for name, weights in load_file(trained / "c/03.safetensors").items():
        event = train.Histograms(name)[1]
        histogram = event.histogram_value
        assert (event.step, histogram.min, histogram.max) == (2, weights.min(), weights.max())
        assert histogram.bucket == list(np.histogram(weights.astype(float), 30)[0]) or np.ptp(weights) == 0


def test_results_are_jiwers(project: Path, tmp_path: Path) -> None:
    """Transcripts have little to do with the audio, so alignments tie. The vocabulary lacks Z."""
    stapes(project, "train", tmp_path, ONE_BUCKET, "--steps=300", "--verbose=0")
    choose = random.Random(0)

    def words(letters: str) -> str:
        return " ".join(choose.choices(letters, k=choose.randint(1, 6)))

    other = project / "data/other"
    other.mkdir()
    write_manifest(other, [(words("abc"), words("abcZ")) for _ in range(200)])
    flags = ("--h5", tmp_path / "last.h5", "--outputdir", tmp_path / "out", "--buckets=1")
    output, messages = stapes(project, "test", *flags, "--json")
    assert "last.safetensors is taken" in messages
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["clean-last.tsv", "other-last.tsv"]
    header, *lines = (tmp_path / "out/other-last.tsv").read_text().splitlines()
    paths, said, heard, by_beam = map(list, zip(*(line.split("\t") for line in lines), strict=True))
    assert header == "PATH\tGROUND_TRUTH\tGREEDY\tBEAM_SEARCH"
    assert paths == [f"{index}.wav" for index in range(200)]
    assert heard == by_beam
    want, got = jiwer.process_words(said, heard), json.loads(output)["other"]
    assert min(want.hits, want.substitutions, want.deletions, want.insertions) > 20
    assert got["cer"] == pytest.approx(jiwer.process_characters(said, heard).cer, abs=1e-8)
    for key in ("wer", "mer", "wil", "wip"):
        assert got[key] == pytest.approx(getattr(want, key), abs=1e-8)

    # A Keras file gives the same, and results that are replaced are kept.
    keras = tmp_path / "keras/last.h5"
    run(STAPES, "export", project / "deepspeech2.yml", tmp_path / "last.safetensors", "-o", keras)
    (tmp_path / "out/clean-last.tsv").write_text("mine")
    output, _ = stapes(project, "test", "--h5", keras, *flags[2:])
    assert f"| greedy | {want.wer:.6f} |" in output
    assert [path.read_text() for path in (tmp_path / "out").glob("*.tsv.*")] == ["mine"]


def test_pretrained_keras_weights_start_a_run(project: Path, trained: Path, tmp_path: Path) -> None:
    keras = tmp_path / "model.weights.h5"
    run(STAPES, "export", project / "deepspeech2.yml", trained / "last.safetensors", "-o", keras)
    frozen = "--set=learning_config.optimizer_config.config.learning_rate=0"
    flags = (f"--set=learning_config.pretrained={keras}", "--set=model_config.config.vocab_size=6", frozen)
    _, messages = stapes(project, "train", tmp_path / "run", ONE_BUCKET, "--steps=1", *flags)
    assert "is F32 [24, 5] in the file and F32 [24, 6] in the model, so it starts anew" in messages
    before, after = load_file(trained / "last.safetensors"), load_file(tmp_path / "run/last.safetensors")
    kept = [name for name in before if "optimizer/" not in name and np.array_equal(before[name], after[name])]
    assert any(before[name].ndim == 4 for name in kept)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--devices=[1, 1]"], 2, "--devices takes each GPU once"),
        (["--bs", "0"], 2, "--bs takes a whole number from 1"),
        (["--ga_steps=2", "--ga-steps=2"], 2, "--ga-steps is given twice"),
        (["--mxp=fp16"], 2, "--mxp takes none|auto|strict|strict_auto, not 'fp16'"),
        (["--dataset-type=huggingface"], 2, "takes tfrecord|slice|generator"),
        (["--jit-compile=maybe"], 2, "takes True or False"),
        (["--repodir=gs://bucket"], 2, "takes a path on this machine"),
        (["--data=absent.tsv"], 1, "the manifest 'absent.tsv' does not exist"),
        (["--step=2", "--data=absent.tsv"], 1, "--step only sets a template variable; did you mean --steps?"),
        (["--nojit_compile", "--spx", "4", "--data=absent.tsv"], 1, "--jit-compile has no effect"),
        (["--set=data_config.train_dataset_config.data_paths=[]"], 1, "there is no training data"),
        (
            ["--set=learning_config.callbacks={class_name: ModelCheckpoint, config: {filepath: '{epok}'}}"],
            1,
            "filepath: {epok} is not epoch,",
        ),
    ],
)
def test_mistakes_are_named(
    project: Path, tmp_path: Path, flags: list[str], status: int, message: str
) -> None:
    assert message in stapes(project, "train", "--modeldir", tmp_path, *flags, status=status)[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("w.keras", "unzip it"), ("w.h5", "not a safetensors file")])
def test_weights_are_checked_before_compiling(project: Path, tmp_path: Path, name: str, message: str) -> None:
    (tmp_path / name).write_text("PK, and so on")
    flags = ("--h5", tmp_path / name, "--outputdir", tmp_path / "out")
    assert message in stapes(project, "test", *flags, status=1)[1]
    assert not (tmp_path / "out").exists()


def test_a_gpu_is_taken_if_there_is_one(
    project: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_PTXAS", "")
    monkeypatch.setenv("STAPES_GPU_COUNT", "0")
    (tmp_path / "data").mkdir()
    rows = write_manifest(tmp_path / "data", [("a", "a")])
    flags = ("--steps=1", "--data", rows, "--eval", rows, "--bs=1", "--ga_steps", "2", "--dropout", "0.1")
    assert "found no GPU to use" in stapes(project, "train", tmp_path, "--device_type=gpu", status=1)[1]
    monkeypatch.setenv("STAPES_GPU_COUNT", "2")
    _, messages = stapes(project, "train", tmp_path / "run", "--mxp", "strict", "--devices=[1]", *flags)
    assert "replicas share each batch" not in messages
    assert "has no effect" not in messages
    program = json.loads(run(tmp_path / "run/program", "info", "--json").stdout)
    assert program["gpu_bytes"] > 0
    assert (program["accumulation_steps"], program["buckets"][0]["batch"]) == (2, 1)
    assert b"bf16" in (tmp_path / "run/program").read_bytes()
    assert np.isfinite(read_metrics(tmp_path / "run")[0]["loss"])
