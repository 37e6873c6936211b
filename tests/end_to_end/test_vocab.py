"""`stapes vocab`."""

import json
import shutil
from pathlib import Path

import pytest
from harness import CONFIGS, STAPES, run

TRANSCRIPTS = ["The cat sat", "on the  mat", "that C# ate", "\u00c9h"]


@pytest.fixture(autouse=True)
def manifest(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Its audio does not exist."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{index}.wav\t1\t{text}\n" for index, text in enumerate(TRANSCRIPTS))
    Path("rows.tsv").write_text("PATH\tDURATION\tTRANSCRIPT\n" + rows, encoding="utf-8")


def plan_with(vocabulary: str) -> tuple[int, int]:
    """The size of a model that takes this vocabulary, and the most tokens in a row."""
    shutil.copytree(CONFIGS, "configs", dirs_exist_ok=True)
    options = (
        f"--set=decoder_config={{vocabulary: {vocabulary}}}",
        "--set=model_config.config.vocab_size=null",
    )
    report = json.loads(
        run(STAPES, "plan", "configs/deepspeech2.yml", *options, "--data=rows.tsv", "--json").stdout
    )
    return report["vocabulary_size"], max(bucket["tokens"] for bucket in report["buckets"])


def test_characters_are_normalized_and_sorted() -> None:
    run(STAPES, "vocab", "--data=rows.tsv", "-o", "new/letters.vocab")
    lines = Path("new/letters.vocab").read_text(encoding="utf-8").splitlines()
    assert lines == ["<blank>", " ", "\\#", *"acehmnost\u00e9"]
    assert plan_with("new/letters.vocab")[0] == len(lines)


@pytest.mark.parametrize(("kind", "size"), [("unigram", 15), ("bpe", 24), ("word", 9), ("char", 13)])
def test_sentencepiece_models_have_their_size(kind: str, size: int) -> None:
    done = run(STAPES, "vocab", "--data=rows.tsv", "-o", "pieces.model", "--type", kind, "--vocab-size", size)
    assert (done.stdout, done.stderr) == (
        f"pieces.model: {size} tokens with the blank, from 4 transcripts\n",
        "",
    )
    if kind != "word":  # Rare words have no piece.
        assert plan_with("pieces.model")[0] == size


def test_a_config_says_what_to_build_and_from_what() -> None:
    Path("c.yml").write_text(
        "decoder_config: {type: sentencepiece, model_type: bpe, vocab_size: 20,"
        " vocabulary: out/p.model, eos_index: 1}\n"
        "data_config: {train_dataset_config: {data_paths: [rows.tsv]}}\n"
    )
    assert "20 tokens" in run(STAPES, "vocab", "c.yml").stdout
    first = Path("out/p.model").read_bytes()
    assert b"</s>" in first
    assert "exists; to replace it, name it with -o" in run(STAPES, "vocab", "c.yml", status=1).stderr
    run(STAPES, "vocab", "c.yml", "-o", "out/p.model")
    assert Path("out/p.model").read_bytes() == first


def test_a_vocabulary_that_has_moved_is_not_hidden_by_a_new_one() -> None:
    Path("c.yml").write_text("decoder_config: {vocabulary: gone/own.characters}\n")
    Path("own.characters").write_text("<blank>\na\n")
    assert "own.characters' exists" in run(STAPES, "vocab", "c.yml", "--data=rows.tsv", status=1).stderr
    assert not Path("gone").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--data=rows.tsv", 2, "vocab needs CONFIG, or --data MANIFEST and -o FILE"),
        ("--data=rows.tsv -o v --type=wordpiece", 2, "--type takes characters, unigram"),
        ("--data=rows.tsv -o rows.tsv", 1, "would overwrite an input"),
        ("--data=absent.tsv -o v", 1, "absent.tsv: error: cannot read the manifest"),
        (
            "--data=rows.tsv -o v.model",
            1,
            "cannot make 1000 unigram pieces of these transcripts: Vocabulary size",
        ),
        ("--data=rows.tsv -o vocab.json", 1, "a .json vocabulary is read as transformers'"),
        ("--data=rows.tsv -o v.subwords", 1, "builds only characters and SentencePiece"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(words: str, status: int, message: str) -> None:
    assert message in run(STAPES, "vocab", *words.split(), status=status).stderr
    assert [path.name for path in Path().iterdir()] == ["rows.tsv"]
