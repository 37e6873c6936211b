"""Paths and names stay text: no shell or tool reads them as more, and they break out of nothing generated."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import CONFIGS, STAPES, run

# Each is a folder in the working directory. "\udcff" is a byte that is not UTF-8.
SHELL = "$(touch broke) `touch broke`; touch broke & \"a\" 'b' \\ %s%n *,\n\udcff"
FOLDERS = [f"-o {SHELL}", f"@{SHELL}"]
NAME = 'MARK"}) */ \\\n.entry x // </script> ]]> %s ${x} @y \u2028'
MODEL = ("deepspeech2.yml", f"--set=model_config.config.name={json.dumps(NAME)}")


def output_of(*words: object) -> str:
    """JSON must be UTF-8; other text may quote a path as it is."""
    done = subprocess.run(list(map(str, words)), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="strict" if "--json" in words else "replace")


@pytest.fixture(autouse=True)
def scratch(corpus: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    shutil.copytree(CONFIGS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for folder in FOLDERS:
        shutil.copytree(corpus.parent, folder)
    # A tool that took "@..." for a file of options would find this.
    shutil.copytree(corpus.parent, SHELL)
    Path(FOLDERS[0], "cache").symlink_to(os.environ["STAPES_CACHE"])
    Path(os.environ["STAPES_CACHE"]).mkdir(exist_ok=True)
    monkeypatch.setenv("STAPES_CACHE", f"{FOLDERS[0]}/cache")
    monkeypatch.setenv("TMPDIR", str(tmp_path / FOLDERS[1]))
    yield
    assert not list(tmp_path.rglob("broke"))


def test_any_path_serves_from_compiling_to_shipping() -> None:
    first, second = FOLDERS
    data, weights = f"--data={first}/rows.tsv", f"--weights={second}/run/last.safetensors"
    program = f"./{first}/program"
    report = output_of(STAPES, "compile", *MODEL, "--buckets=1x9", f"--bundle={first}", "--json")
    assert json.loads(report)["model"] == json.loads(output_of(program, "info", "--json"))["model"] == NAME
    output_of(program, "train", data, f"--out={second}/run", "--steps=3", f"--profile={first}/trace")
    assert NAME in json.loads(Path(first, "trace").read_text())["traceEvents"][0]["args"]["name"]
    assert len(json.loads(output_of(program, "eval", data, weights, "--json"))["utterances"]) == 9
    heard = json.loads(output_of(program, "transcribe", weights, "--json", "--", f"{first}/0.wav"))
    assert heard["files"][0]["path"] == f"{first}/0.wav".replace("\udcff", "\ufffd")

    shipped = (STAPES, "compile", *MODEL, "--buckets=1s", weights)
    output_of(*shipped, "--inference", f"--output={second}/{first}")
    assert json.loads(output_of(f"./{second}/{first}", "info", "--json"))["model"] == NAME
    for folder in FOLDERS:
        output_of(*shipped, "--emit=library", "--name=speech", f"--output={folder}")
        assert "speech_open" in output_of("nm", "-D", f"./{folder}/lib/libspeech.so")
        for text in ("include/speech.h", "lib/pkgconfig/speech.pc", "lib/cmake/speech/speechConfig.cmake"):
            assert not re.search("MARK|broke", Path(folder, text).read_text())
    Path(second).rename("my models")
    search = f"PKG_CONFIG_PATH={Path.cwd()}/my models/lib/pkgconfig"
    flags = shlex.split(output_of("env", search, "pkg-config", "--cflags", "--libs", "speech"))
    assert [Path(flag[2:]).resolve().parent.name for flag in flags[:2]] == ["my models"] * 2


@pytest.mark.parametrize("name", ["a-b", "a;b", "1a", "a\n", "../a", "-r", "@a", "a\u00e9"])
def test_a_librarys_name_is_an_identifier_of_c(name: str) -> None:
    words = (STAPES, "compile", "deepspeech2.yml", "--emit=library", "--weights=w", "-o", "out")
    assert "--name takes a letter" in run(*words, f"--name={name}", status=2).stderr


def test_a_test_sets_name_stays_in_its_folder() -> None:
    first, second = FOLDERS
    shutil.copytree(first, "data", symlinks=True)
    sets = [{"name": name, "data_paths": ["data/rows.tsv"]} for name in ("../up", ".._up", NAME)]
    flags = ("deepspeech2.yml", "--buckets=1x9", f"--set=data_config.test_dataset_configs={json.dumps(sets)}")
    output_of(STAPES, "train", *flags, f"--modeldir={first}", f"--data={second}/rows.tsv", "--steps=1")
    results = (f"--h5={first}/last.safetensors", f"--outputdir={second}/out", "--json")
    assert list(json.loads(output_of(STAPES, "test", *flags, *results))) == ["../up", ".._up-2", NAME]
    names = {".._up", ".._up-2", NAME.replace("/", "_")}
    assert {path.name for path in Path(second, "out").iterdir()} == {f"{name}-last.tsv" for name in names}


def test_kernels_hold_no_name_and_stablehlo_quotes_its_own() -> None:
    """LLVM's text, machine code and PTX are all made from the kernels' MLIR."""
    Path("tones.vocab").write_text('<blank>\n"\n\\\n%\n\u00e9\n')
    words = (STAPES, "compile", *MODEL, "--buckets=1x9")
    assert "MARK" not in output_of(*words, "--emit=mlir") + output_of(*words, "--emit=mlir", "--target=cuda")
    export = output_of(*words, "--emit=stablehlo", "--entry=decode")
    assert r'stapes.spellings = ["", "\22", "\5C", "%", "\C3\A9"]' in export
    assert "MARK" not in export


def test_names_are_found_as_people_type_them(corpus: Path) -> None:
    """The folder's accent is decomposed on the disk, and its brackets are no wildcard."""
    folder = Path(shutil.copytree(corpus.parent, "donne\u0301es [v2]"))
    (folder / "letters.vocab").write_text("<blank>\n \na\nb\nc\n")
    shutil.copy("deepspeech2.yml", folder)
    typed = "donn\u00e9es [v2]"
    config = f'{{% include "{typed}/deepspeech2.yml" %}}\ndata_config:\n  train_dataset_config:\n'
    Path("accents.yml").write_text(f"{config}    data_paths: ['{typed}/rows.tsv']\n")
    words = (
        STAPES,
        "data",
        "accents.yml",
        f"--set=decoder_config.vocabulary={typed}/letters.vocab",
        "--json",
    )
    shutil.copy(folder / "rows.tsv", folder / "e\u0301te\u0301.tsv")
    pattern = f"--set=data_config.train_dataset_config.data_paths=['{typed}/\u00e9t*.tsv']"
    for options in ((), ("--data", folder / "rows*.tsv"), (pattern,)):
        assert json.loads(output_of(*words, *options))["usable"] == 9
