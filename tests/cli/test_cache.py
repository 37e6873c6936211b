"""The cache of whole programs changes no program."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()


def test_a_cached_program_serves_just_the_same_request(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path))

    def compile_with(setting: str = "num_epochs=1", bucket: str = "0.2x3") -> bytes:
        config = ROOT / "tests/models/configs/rnnt.yml"
        command = [STAPES, "compile", config, "--buckets", bucket, "-o", tmp_path / "program"]
        command += ["--set", f"learning_config.{setting}"]
        subprocess.run(command, check=True, capture_output=True)
        return (tmp_path / "program").read_bytes()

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

    # A setting alone, the graph and a size.
    others = {compile_with("num_epochs=2"), compile_with("ga_steps=3"), compile_with(bucket="0.2x4")}
    assert len(others - {first}) == 3
    assert len(entries()) == 4
