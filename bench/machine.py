"""Runs commands, installs what they need, and describes the hardware."""

import ctypes.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BUILD = Path(os.environ.get("STAPES_BUILD", ROOT / "build"))


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    output: str
    messages: str
    seconds: float
    peak_resident_bytes: int


def run(*words: object, environment: Mapping[str, str] | None = None) -> Outcome:
    """Shows the command's messages only if it fails."""
    command = [str(word) for word in words]
    if shutil.which("time") is None:
        call_script_function("install_packages", "time")
    with (
        tempfile.NamedTemporaryFile("r") as peak,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as messages,
    ):
        # Through GNU time, which is small: a child's peak is at least its parent's.
        measured = ["time", "--quiet", "--format=%M", f"--output={peak.name}", "--", *command]
        start = time.perf_counter()
        status = subprocess.call(
            measured, stdout=output, stderr=messages, env={**os.environ, **(environment or {})}
        )
        seconds = time.perf_counter() - start
        output.seek(0)
        messages.seek(0)
        if status != 0:
            raise BenchmarkError(f"`{shlex.join(command)}` ended with {status}:\n{messages.read()}")
        return Outcome(output.read(), messages.read(), seconds, int(peak.read()) * 1024)


def call_script_function(*words: object) -> None:
    """Calls a function of scripts/common.sh, in the open, as it may ask for a password."""
    command = ["bash", "-c", 'source "$0" && "$@"', ROOT / "scripts/common.sh", *words]
    subprocess.run([str(word) for word in command], check=True)


def build_stapes() -> Path:
    subprocess.run([ROOT / "scripts/build"], check=True)
    targets = ["bench_labels", "bench_transducer"]
    subprocess.run(["cmake", "--build", BUILD, "--target", *targets], check=True, stdout=sys.stderr)
    return BUILD / "bin/stapes"


def install_frameworks(frameworks: set[str]) -> Path:
    """Gives a Python that has them."""
    venv = BUILD / "bench-venv"
    for framework in sorted(frameworks):
        call_script_function("install_python_packages", venv, ROOT / f"bench/requirements-{framework}.txt")
    return venv / "bin/python"


def install_tcmalloc() -> str:
    """Gives the name to preload."""
    if ctypes.util.find_library("tcmalloc_minimal") is None:
        call_script_function("install_packages", "libtcmalloc-minimal4")
    library = ctypes.util.find_library("tcmalloc_minimal")
    if library is None:
        raise BenchmarkError("there is no libtcmalloc_minimal to preload")
    return library


def confine(threads: int) -> None:
    """Keeps this process and its children to that many CPUs, the same for all."""
    cpus = sorted(os.sched_getaffinity(0))
    if threads > len(cpus):
        raise BenchmarkError(f"--threads is {threads}, but there are {len(cpus)} CPUs")
    os.sched_setaffinity(0, cpus[:threads])


def measure_peak_gflops(folder: Path, threads: int) -> float:
    flags = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp")
    if not (folder / "peak").exists():
        run("cc", *flags, SHARED / "tools/peak.c", "-o", folder / "peak")
    return float(run(folder / "peak", environment={"OMP_NUM_THREADS": str(threads)}).output)


def folder_in_memory() -> str | None:
    """None if there is none with room for a few checkpoints."""
    folder = "/dev/shm"
    return folder if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 4e9 else None


def processor_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()
