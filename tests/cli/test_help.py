"""Help, the manual page, completion in bash, and `stapes doctor`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()


def output_of(*words: object, status: int = 0, **environment: object) -> str:
    changed = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=changed, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def options() -> dict[str, list[str]]:
    """Of each command, as its help lists them."""
    found = {}
    for command in re.findall(r"(?m)^  (\w+) ", output_of(STAPES, "--help")):
        text = output_of(STAPES, command, "--help")
        assert text.startswith(f"usage: stapes {command} ")
        found[command] = re.findall(r"(?m)^  (--[\w-]+)", text)
    assert {"compile", "train", "doctor"} <= found.keys()
    assert all(found.values())
    return found


def test_help_is_a_word_too() -> None:
    assert output_of(STAPES, "help") == output_of(STAPES, "--help")
    assert output_of(STAPES, "help", "train") == output_of(STAPES, "train", "--help")
    assert "did you mean plan?" in output_of(STAPES, "help", "pla", status=2)


def test_a_shared_option_is_described_as_each_command_takes_it() -> None:
    assert "native (the default)" in output_of(STAPES, "compile", "--help")
    for command, foreign in (("check", "native"), ("check", "--inference"), ("data", "--inference")):
        assert foreign not in output_of(STAPES, command, "--help")
    for command in ("import", "export", "vocab"):
        assert "standard output" not in output_of(STAPES, command, "--help")


def test_the_manual_page_has_every_option(options: dict[str, list[str]]) -> None:
    page = output_of(STAPES, "manual")
    assert page == (STAPES.parents[1] / "share/man/man1/stapes.1").read_text()
    assert set(re.findall(r"(?m)^[.']\w*", page)) <= {
        ".TH",
        ".SH",
        ".SS",
        ".TP",
        ".PP",
        ".br",
        ".nh",
        ".ad",
        ".nf",
        ".fi",
    }
    for command, names in options.items():
        section = page.replace("\\-", "-").split(f'.SS "stapes {command}')[1].split("\n.S")[0]
        assert re.findall(r"\\fB(--[\w-]+)", section) == names


def test_bash_completes_commands_options_and_values(options: dict[str, list[str]]) -> None:
    script = STAPES.parents[1] / "share/bash-completion/completions/stapes"

    def offered(*words: str) -> list[str]:
        call = 'source "$0"; COMP_WORDS=(stapes "$@") COMP_CWORD=$#; _stapes; echo "${COMPREPLY[@]}"'
        return output_of("bash", "-c", call, script, *words).split()

    assert offered("") == [*options, "--help", "--version"]
    for command, names in options.items():
        assert offered(command, "--") == [*names, "--help"]
    assert offered("compile", "c.yml", "--target", "") == ["cpu", "cuda"]
    assert offered("compile", "--emit", "=", "l") == ["library", "llvm"]
    assert offered("compile", "--precision", "=") == ["f32", "tf32", "bf16"]
    assert offered("plan", "--arch", "sm_9") == ["sm_90"]
    assert offered("train", "--device-type", "c") == ["cpu"]
    assert offered("completion", "z") == ["zsh"]
    assert offered("compile", "--data", "-") == offered("compile", "c") == offered("$(false)", "") == []
    assert "takes bash, zsh or fish" in output_of(STAPES, "completion", "csh", status=2)


def diagnose(stapes: Path = STAPES, status: int = 0, **environment: object) -> dict[str, Any]:
    report = json.loads(output_of(stapes, "doctor", "--json", status=status, **environment))
    assert report["ready"] == (status == 0)
    assert all(check["found"] == (check["advice"] is None) for check in report["checks"])
    return {check["name"]: check for check in report["checks"]}


def test_the_doctor_says_what_it_finds(tmp_path: Path) -> None:
    (tmp_path / "entry").write_bytes(bytes(300_000))
    driver = STAPES.parents[1] / "tests/gpu"
    checks = diagnose(LD_LIBRARY_PATH=driver, STAPES_CACHE=tmp_path, STAPES_GPU_CAPABILITY="8.6")
    for name, pattern in {
        "runtime": "lib/stapes$",
        "linker": r"\d+\.\d",
        "ptxas": r"release \d+",
        "cache": r"\(0\.3 MB\)",
        "sndfile": r"libsndfile-1\.",
        "mpg123": "libmpg123",
        "soxr": "libsoxr-",
        "sentencepiece": "libsentencepiece",
        "driver": r"\(CUDA \d+\.\d\); GPU 0 is Stand-in GPU, sm_86",
        "nccl": r"\(2\.\d+\.\d+\)",
        "mpi": r"\(Open MPI v\d",
    }.items():
        assert checks[name]["found"]
        assert re.search(pattern, checks[name]["detail"])


def test_the_doctor_says_how_to_get_what_is_missing(tmp_path: Path) -> None:
    for name in ("libsndfile.so.1", "libsoxr.so.0", "libcuda.so.1", "libnccl.so.2", "libmpi.so.40"):
        (tmp_path / name).write_text("no library")
    bare = {"PATH": tmp_path, "CUDA_HOME": tmp_path, "LD_LIBRARY_PATH": tmp_path, "CC": "", "OBJCOPY": ""}
    checks = diagnose(status=1, STAPES_CACHE=tmp_path / "libmpi.so.40", **bare)
    for name, advice in {
        "linker": "apt install gcc libc6-dev",
        "objcopy": "binutils",
        "cross-linker": "-linux-gnu",
        "ptxas": "STAPES_PTXAS",
        "cache": "STAPES_CACHE",
        "sndfile": "libsndfile1",
        "soxr": "libsoxr0",
        "driver": "NVIDIA's driver",
        "nccl": "libnccl2",
        "mpi": "openmpi-bin",
    }.items():
        assert advice in checks[name]["advice"]
    text = output_of(STAPES, "doctor", status=1, **bare)
    assert re.search(r"MISSING +linker +cannot run 'cc'.*\n.*\n.*apt install gcc", text)


def test_the_doctor_tries_the_linker_and_the_runtime(tmp_path: Path) -> None:
    checks = diagnose(status=1, CC="cc -labsent", LD_LIBRARY_PATH="", TMPDIR=tmp_path)
    assert re.search("cannot link the runtime: .*absent", checks["linker"]["detail"])
    assert not list(tmp_path.iterdir())
    (tmp_path / "bin").mkdir()
    checks = diagnose(Path(shutil.copy(STAPES, tmp_path / "bin")), status=1)
    assert "lib/stapes/link-arguments" in checks["runtime"]["detail"]
    assert checks["linker"]["found"]
