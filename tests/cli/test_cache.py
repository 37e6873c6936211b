"""Where the cache is, and that it changes no program."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()


def compile_into(program: Path, setting: str = "num_epochs=1", bucket: str = "0.2x3") -> bytes:
    command = [STAPES, "compile", ROOT / "tests/models/configs/rnnt.yml", "--buckets", bucket, "-o", program]
    subprocess.run([*command, "--set", f"learning_config.{setting}"], check=True, capture_output=True)
    return program.read_bytes()


@pytest.fixture(scope="module")
def kernels(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A cache that has the default program's kernels and nothing else. The tests start from copies of it."""
    folder = tmp_path_factory.mktemp("cache") / "made/by/stapes"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_CACHE", str(folder))
        compile_into(tmp_path_factory.mktemp("cold") / "program")
    shutil.rmtree(folder / "programs")
    return folder


def test_where_kernels_are_cached(kernels: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each variable wins over those before it."""
    monkeypatch.delenv("STAPES_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    places = {"HOME": ".cache/stapes", "XDG_CACHE_HOME": "stapes", "STAPES_CACHE": ""}
    for variable, inside in places.items():
        monkeypatch.setenv(variable, str(tmp_path / variable))
        missing = next(shutil.copytree(kernels, tmp_path / variable / inside).iterdir())
        missing.unlink()
        compile_into(tmp_path / "program")
        assert missing.read_bytes() == (kernels / missing.name).read_bytes()


def test_a_cached_program_serves_just_the_same_request(
    kernels: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("STAPES_CACHE", str(shutil.copytree(kernels, tmp_path, dirs_exist_ok=True)))
    compile_with = functools.partial(compile_into, tmp_path / "program")

    def entries() -> list[Path]:
        return list((tmp_path / "programs").iterdir())

    first = compile_with()
    (entry,) = entries()
    written = entry.stat().st_ino
    assert compile_with() == first
    assert entry.stat().st_ino == written

    whole = entry.read_bytes()
    entry.write_bytes(whole[:-100])
    assert compile_with() == first
    assert entry.read_bytes() == whole
    assert entry.stat().st_ino != written  # Renamed into place, so another compile never sees half of it.

    # A setting alone, the graph and a size.
    others = {compile_with("num_epochs=2"), compile_with("ga_steps=3"), compile_with(bucket="0.2x4")}
    assert len(others - {first}) == 3
    assert len(entries()) == 4
