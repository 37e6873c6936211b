"""What must hold of an installed stapes, however it was installed."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest
from harness import CONFIGS, run

# Its arguments are folders to hide, then --, then a command.
HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def unshared() -> tuple[str, ...]:
    """Runs a command as root of its own mount namespace."""
    words = ("unshare", "--map-root-user", "--mount")
    if subprocess.run([*words, "true"], capture_output=True, check=False).returncode != 0:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("user namespaces cannot be made here")
    return words


def hiding(*folders: Path) -> tuple[object, ...]:
    """Runs a command where these folders are empty."""
    return (*unshared(), "sh", "-c", HIDE, "sh", *folders, "--")


def check_files(prefix: Path) -> None:
    for name in (
        "man/man1/stapes.1",
        "bash-completion/completions/stapes",
        "zsh/*/_stapes",
        "fish/vendor_completions.d/stapes.fish",
        "doc/stapes/README.md",
        "doc/stapes/docs/install.md",
        "doc/stapes/examples/demo.yml",
    ):
        assert list((prefix / "share").glob(name)), name


def check_work(stapes: object, corpus: Path, folder: Path, around: Sequence[object] = ()) -> None:
    """It compiles, trains and emits a library in `folder`, with the words `around` before each command."""
    shutil.copytree(CONFIGS, folder)
    shutil.copytree(corpus.parent, folder, dirs_exist_ok=True)

    def output_of(*words: object) -> str:
        return run(*around, *words, cwd=folder).stdout

    checks = json.loads(output_of(stapes, "doctor", "--json"))["checks"]
    missing = {check["name"] for check in checks if not check["found"]}
    assert missing <= {"cross-linker", "ptxas", "driver", "nccl", "mpi"}
    output_of(stapes, "compile", "deepspeech2.yml", "--buckets=1x9", "-o", "program")
    output_of("./program", "train", "--data=rows.tsv", "--out=run", "--steps=30", "--threads=1")
    losses = [json.loads(line)["loss"] for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    assert sum(losses[-3:]) < sum(losses[:3]) / 2
    library = ("--weights=run/last.safetensors", "--emit=library", "--buckets=1s", "-o", "speech")
    output_of(stapes, "compile", "deepspeech2.yml", *library)
    (folder / "client.c").write_text(
        "#include <speech.h>\nint main(void) { StapesModelInfo info; speech_info(&info); "
        "return info.sample_rate != 8000; }\n"
    )
    output_of("cc", "client.c", "-Ispeech/include", "speech/lib/libspeech.a", "-lm", "-o", "client")
    output_of("./client")
