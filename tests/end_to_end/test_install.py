"""Installing, and --bundle. scripts/check-install does the same from a clone, a tarball and a .deb."""

import ctypes
import json
import os
import re
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from harness import CONFIGS, RATE, ROOT, STAPES, read_metrics, run, unsanitized
from installed import check_files, check_work, hiding, unshared

BUILD = STAPES.parents[1]
PIECES = ("--set=decoder_config={vocabulary: pieces.model}", "--set=model_config.config.vocab_size=null")

pytestmark = unsanitized


def test_an_installation_can_move_and_needs_no_checkout(corpus: Path, tmp_path: Path) -> None:
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved, $HOME 'here'")
    check_files(prefix)
    (tmp_path / "link").symlink_to(prefix / "bin/stapes")
    check_work(tmp_path / "link", corpus, tmp_path / "work", hiding(BUILD, ROOT))


@pytest.mark.skipif(shutil.which("dpkg-shlibdeps") is None, reason="CPack makes no .deb here")
def test_the_packages_hold_an_installation(tmp_path: Path) -> None:
    """Finding the .deb's dependencies is slow, so that is left to scripts/check-install."""
    quick = ("-D", "CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none")
    run("cpack", "-B", tmp_path, *quick, cwd=BUILD)
    (tarball,), (deb,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.deb")
    run("tar", "-xf", tarball, "-C", tmp_path)
    run("dpkg-deb", "--extract", deb, tmp_path)
    for prefix in (tmp_path / tarball.name.removesuffix(".tar.gz"), tmp_path / "usr"):
        check_files(prefix)
        assert (prefix / "lib/stapes/link-arguments").exists()
        assert run(prefix / "bin/stapes", "--version").stdout.startswith("stapes ")


def write_flac_at_twice_the_rate(wav: Path, flac: Path) -> None:
    with wave.open(str(wav)) as audio:
        samples = np.frombuffer(audio.readframes(audio.getnframes()), np.int16).repeat(2)
    sndfile, writing, flac_16 = ctypes.CDLL("libsndfile.so.1"), 0x20, 0x170002
    sndfile.sf_open.restype = ctypes.c_void_p
    info = (ctypes.c_int * 8)(0, 0, 2 * RATE, 1, flac_16)
    file = ctypes.c_void_p(sndfile.sf_open(bytes(flac), writing, info))
    assert sndfile.sf_write_short(file, samples.tobytes(), ctypes.c_int64(samples.size)) == samples.size
    sndfile.sf_close(file)


@pytest.fixture(scope="module")
def node(corpus: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A root with glibc's three files, data that needs every library, and a bundle."""
    root, work = tmp_path_factory.mktemp("node"), tmp_path_factory.mktemp("work")
    for wav in corpus.parent.glob("*.wav"):
        write_flac_at_twice_the_rate(wav, root / f"{wav.stem}.flac")
    (root / "rows.tsv").write_text(corpus.read_text().replace(".wav", ".flac"))
    shutil.copytree(CONFIGS, work, dirs_exist_ok=True)
    run(STAPES, "vocab", "--data", corpus, "--type=char", "--vocab-size=5", "-o", work / "pieces.model")
    words = ("deepspeech2.yml", *PIECES, "--buckets=1x10", "-o", "recognizer", "--bundle", work / "bundle")
    messages = run(STAPES, "compile", *words, cwd=work).stderr
    assert re.search(r"needs glibc 2\.\d\d or later", messages)
    (work / "bundle").rename(root / "bundle")
    (work / "recognizer").rename(root / "recognizer")
    glibc = re.findall(r"(/\S+) \(", run("ldd", root / "bundle/recognizer").stdout)
    assert sorted(Path(path).name[:4] for path in glibc) == ["ld-l", "libc", "libm"]
    for path in map(Path, glibc):
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    return root


TRAIN = ("train", "--data=rows.tsv", "--steps=3")


def test_a_bundle_trains_where_there_is_only_glibc(node: Path) -> None:
    inside = (*unshared(), f"--root={node}", "--wd=/")
    shutil.copy(node / "bundle/recognizer", node / "alone")
    assert "needs libsentencepiece.so.0" in run(*inside, "/alone", *TRAIN, "--out=a", status=1).stderr
    run(*inside, "/bundle/recognizer", *TRAIN, "--out=inside")
    run("./recognizer", *TRAIN, "--out=outside", cwd=node)
    assert len(read_metrics(node / "inside")) == 3
    assert read_metrics(node / "inside") == read_metrics(node / "outside")
    weights = "--weights=inside/last.safetensors"
    heard = json.loads(run(*inside, "/bundle/recognizer", "transcribe", weights, "--json", "8.flac").stdout)
    assert heard["files"][0]["seconds"] == pytest.approx(0.9, abs=0.1)
    assert not any(re.match(r"ld-|lib[cm]\.", path.name) for path in (node / "bundle").iterdir())


def test_a_bundles_libraries_come_before_the_machines(node: Path, tmp_path: Path) -> None:
    for library in (node / "bundle").glob("lib*"):
        (tmp_path / library.name).write_text("A module of the cluster's put this on the path.")
    words = (f"LD_LIBRARY_PATH={tmp_path}", "bundle/recognizer", *TRAIN, "--out", tmp_path / "run")
    run("env", *words, cwd=node)
    assert len(read_metrics(tmp_path / "run")) == 3


def test_what_cannot_be_bundled_is_refused(tmp_path: Path) -> None:
    def refusal(*options: object, status: int) -> str:
        return run(STAPES, "compile", "c.yml", "--buckets=1x9", *options, cwd=tmp_path, status=status).stderr

    (tmp_path / "c.yml").write_text("mine")
    other = "aarch64" if os.uname().machine == "x86_64" else "x86-64"
    shipped = ("--inference", "--weights=w")
    assert "a library needs only glibc" in refusal("--bundle=b", "--emit=library", *shipped, status=2)
    assert "does not go with this --emit" in refusal("--bundle=b", "--emit=ir", status=2)
    assert f"do not run on {other}" in refusal("--bundle=b", f"--arch={other}", *shipped, status=1)
    assert "Not a directory" in refusal("--bundle=c.yml", status=1)
    assert "would overwrite an input" in refusal("--bundle=.", "-o", "elsewhere/c.yml", status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_program_tells_its_version(node: Path) -> None:
    version = run(STAPES, "--version").stdout.split()[1]
    assert run(node / "recognizer", "--version").stdout == f"recognizer (stapes) {version}\n"


def test_the_manual_page_has_a_programs_options(node: Path) -> None:
    page = run(STAPES, "manual").stdout.replace("\\-", "-")
    for command in re.findall(r"(?m)^  (\w+) ", run(node / "recognizer", "--help").stdout):
        section = page.split(f'.SS "PROGRAM {command}')[1].split("\n.S")[0]
        options = re.findall(r"(?m)^  (--[\w-]+)", run(node / "recognizer", command, "--help").stdout)
        assert re.findall(r"\\fB(--[\w-]+)", section) == options
