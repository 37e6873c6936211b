"""A transducer's searches in compiled programs, against its own greedy loop and its loss."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from harness import CONFIGS, STAPES, evaluate, run

BUCKET = "--buckets=1x9"


@pytest.fixture(scope="module")
def program(compiled: Callable[..., Path]) -> Path:
    return compiled("rnnt", BUCKET)


@pytest.fixture(scope="module")
def weights(program: Path, corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Of a model that is still in doubt."""
    out = tmp_path_factory.mktemp("run")
    run(program, "train", "--data", corpus, "--out", out, "--steps=70", "--threads=1")
    return out / "last.safetensors"


def transcribe(program: Path, *words: object) -> Any:
    return json.loads(run(program, "transcribe", "--json", "--threads=1", *words).stdout)["files"]


@pytest.mark.parametrize("beam", ["--beam=1", "--beam=5"])
def test_a_recording_alone_gives_the_tokens_of_its_batch(
    program: Path, weights: Path, corpus: Path, beam: str
) -> None:
    rows = evaluate(program, corpus, weights, beam)["utterances"]
    files = transcribe(program, "--weights", weights, beam, *(corpus.parent / row["path"] for row in rows))
    assert [file["tokens"] for file in files] == [row["tokens"] for row in rows]
    assert len(rows[-1]["tokens"]) > 3


def test_a_wide_beams_scores_are_the_losses(
    program: Path, weights: Path, corpus: Path, tmp_path: Path
) -> None:
    audio, manifest = corpus.parent / "3.wav", tmp_path / "guesses.tsv"
    (file,) = transcribe(program, "--weights", weights, "--beam=512", "--n-best=3", audio)
    manifest.write_text("PATH\tTRANSCRIPT\n" + "".join(f"{audio}\t{one['text']}\n" for one in file["n_best"]))
    losses = [row["loss"] for row in evaluate(program, manifest, weights)["utterances"]]
    assert len(losses) == 3
    assert [-one["score"] for one in file["n_best"]] == pytest.approx(losses, abs=2e-3)


def test_norm_score_ranks_the_same_hypotheses_by_their_score_per_token(
    program: Path, weights: Path, corpus: Path, tmp_path: Path
) -> None:
    options = ("--inference", "--weights", weights, "--buckets=1s", "--set=decoder_config.norm_score=true")
    run(STAPES, "compile", CONFIGS / "rnnt.yml", *options, "-o", tmp_path / "normed")
    search = ("--n-best=8", corpus.parent / "3.wav")
    (normed,) = transcribe(tmp_path / "normed", *search)
    (plain,) = transcribe(program, "--weights", weights, *search)
    # Each letter is a token.
    wanted = sorted(plain["n_best"], key=lambda one: -one["score"] / max(1, len(one["text"])))
    assert wanted != plain["n_best"]
    assert normed["n_best"] == [pytest.approx(one, abs=2e-3) for one in wanted]
    assert normed["text"] == wanted[0]["text"]


def test_a_gpu_finds_the_same(
    program: Path, weights: Path, corpus: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAPES.parents[1] / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")
    options = ("--inference", "--weights", weights, "--buckets=1s", "--target=cuda", "--precision=f32")
    run(STAPES, "compile", CONFIGS / "rnnt.yml", *options, "-o", tmp_path / "cuda")
    for beam in ("--beam=1", "--beam=3"):
        (got,) = transcribe(tmp_path / "cuda", beam, corpus.parent / "5.wav")
        (want,) = transcribe(program, "--weights", weights, beam, corpus.parent / "5.wav")
        assert got["tokens"] == want["tokens"]
        assert got["score"] == pytest.approx(want["score"], abs=2e-3)


def test_the_configs_beam_and_language_model_fill_their_column(
    program: Path, weights: Path, corpus: Path, tmp_path: Path
) -> None:
    configs = shutil.copytree(CONFIGS, tmp_path / "configs")
    (configs / "lm.arpa").write_text("\\data\\\nngram 1=2\n\\1-grams:\n-0.3 AB\n-0.3 CA\n\\end\\\n")
    search = ("--set=decoder_config.beam_width=32", "--set=decoder_config.lm_config={model_path: lm.arpa}")
    flags = ("--config_path=rnnt.yml", "--h5", weights, "--data", corpus, "--outputdir", tmp_path, BUCKET)
    rates = json.loads(run(STAPES, "test", *flags, *search, "--json", cwd=configs).stdout)["test"]
    rows = [line.split("\t") for line in (tmp_path / "test-last.tsv").read_text().splitlines()[1:]]
    greedy = evaluate(program, corpus, weights)
    assert [row[2] for row in rows] == [row["text"] for row in greedy["utterances"]]
    assert {word for row in rows for word in row[3].split()} == {"ab", "ca"}
    assert rates["wer"] == pytest.approx(greedy["wer"])
    assert rates["beam"]["cer"] != rates["cer"]
    onto_it = run(STAPES, "compile", "rnnt.yml", BUCKET, *search, "-o", "lm.arpa", cwd=configs, status=1)
    assert "would overwrite an input" in onto_it.stderr


@pytest.mark.parametrize("command", ["eval", "transcribe"])
def test_alpha_needs_a_language_model(program: Path, weights: Path, corpus: Path, command: str) -> None:
    data = ("--data", corpus) if command == "eval" else (corpus.parent / "0.wav",)
    done = run(program, command, "--weights", weights, "--beam=4", "--alpha=1", *data, status=1)
    assert "alpha and beta weigh a language model" in done.stderr
