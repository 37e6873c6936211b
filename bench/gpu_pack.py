"""Packs the op tests, the conformance cases and the benchmark, compiled, for a machine that has a GPU.

There, unpack it and start gpu-check/run, which needs Python 3.10 and the NVIDIA driver.
"""

import argparse
import json
import lzma
import os
import re
import shutil
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import Workload
from gpu_check import BUCKETS, CASES, MORE_CASES, SLACKS
from gpu_models import add_workload_options, model_options
from machine import BUILD, ROOT, SHARED, BenchmarkError, run

MOST_BYTES = 50_000_000
MOST_RECORDING_BYTES = 1_800_000  # Random tensors do not compress.
STAPES = BUILD / "bin/stapes"
RECORDED_TESTS = ["cuda_code", "cuda_schedules", "attention", "recurrence"]
SCRIPTS = ["contenders", "gpu_check", "gpu_precompiled", "machine", "report"]
LAUNCHER = '#!/bin/sh\nexec python3 -B "$(dirname "$0")/stapes/bench/gpu_check.py" "$@"\n'
# Any machine has these, and its own suit it better.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so")


def copy(source: Path, folder: Path) -> None:
    """Without the source's permissions, which may forbid deleting it."""
    folder.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        for child in source.iterdir():
            copy(child, folder / source.name)
    else:
        shutil.copyfile(source, folder / source.name).chmod(0o755 if os.access(source, os.X_OK) else 0o644)


def drop_large_recordings(folder: Path) -> None:
    recordings = [path for path in folder.rglob("*") if path.is_file()]
    large = [path for path in recordings if path.stat().st_size > MOST_RECORDING_BYTES]
    for path in large:
        path.unlink()
    print(f"Left out the largest {len(large)} of {len(recordings)} recorded runs", file=sys.stderr)


def pack_op_tests(pack: Path) -> None:
    recording = {"STAPES_RECORD": str(pack / "ops")}
    with ThreadPoolExecutor() as pool:
        tests = [BUILD / f"tests/test_codegen_{name}" for name in RECORDED_TESTS]
        list(pool.map(lambda test: run(test, environment=recording), tests))
    drop_large_recordings(pack / "ops")
    copy(BUILD / "tests/replay", pack)


def pack_conformance(pack: Path, cases: list[str]) -> None:
    source = SHARED / "conformance"
    copy(SHARED / "tools/conform.py", pack / "shared/tools")
    for name in ("audio", "train.tsv", "eval.tsv"):
        copy(source / name, pack / "shared/conformance")
    for case in cases:
        folder, config = pack / "shared/conformance" / case, source / case / "config.yml"
        copy(source / case / "expected.json", folder)
        run(STAPES, "import", config, source / case / "model.weights.h5", "-o", folder / "weights")
        for precision in SLACKS:
            for bucket in BUCKETS:
                options = ("--target=cuda", f"--precision={precision}", f"--buckets={bucket}")
                program = folder / f"{precision}-{bucket}"
                # Cubins of so many programs would not fit. The benchmark's programs have them.
                run(STAPES, "compile", config, *options, "-o", program, environment={"STAPES_PTXAS": ""})


def pack_benchmark(pack: Path, models: list[str], workload: Workload) -> None:
    for name in ("common", "torch_step", "jax_step"):
        copy(SHARED / f"peers/{name}.py", pack / "shared/peers")
    folder = pack / "benchmark"
    library = Path(run("cc", "-print-file-name=libsentencepiece.so.0").output.strip())
    for path in [library, *map(Path, re.findall(r"=> (/\S+)", run("ldd", library).output))]:
        if not SYSTEM_LIBRARIES.match(path.name):
            copy(path, folder)

    def compile_model(model: str) -> None:
        run(STAPES, "compile", *model_options(model, workload), "-o", folder / model)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_model, models))


def write_archive(pack: Path, path: Path) -> None:
    # The programs share their runtime and many kernels, so the dictionary must span several.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 2, "dict_size": 64 << 20}]
    unfinished = path.with_name(path.name + ".part")
    with (
        lzma.open(unfinished, "wb", filters=filters) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        archive.add(pack, pack.name)
    unfinished.replace(path)


def make_pack(options: argparse.Namespace, pack: Path) -> None:
    if not (SHARED / "peers").is_dir():
        raise BenchmarkError(f"the conformance cases and the peers must be in {SHARED}")
    workload = Workload(options.batch, options.seconds, options.tokens, options.steps)
    for name in SCRIPTS:
        copy(ROOT / f"bench/{name}.py", pack / "stapes/bench")
    (pack / "run").write_text(LAUNCHER)
    (pack / "run").chmod(0o755)
    contents = {"cases": options.cases, "models": options.models, "workload": vars(workload)}
    (pack / "contents.json").write_text(json.dumps(contents))
    print("== Recording the op tests", file=sys.stderr)
    pack_op_tests(pack)
    print("== Compiling the conformance cases", file=sys.stderr)
    pack_conformance(pack, options.cases)
    print("== Compiling the benchmark", file=sys.stderr)
    pack_benchmark(pack, options.models, workload)
    write_archive(pack, options.output)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=BUILD / "gpu-check.tar.xz", help="default: %(default)s")
    cases = CASES + MORE_CASES
    add("--cases", nargs="+", choices=cases, default=cases, help="of conformance; default: all")
    add_workload_options(parser)
    add("--steps", type=int, default=12, help="to time, the first included; default: %(default)s")
    options = parser.parse_args()
    if options.steps < 2:
        parser.error("--steps must be at least 2")
    if options.output.is_dir() or not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write '{options.output}'")
    try:
        with tempfile.TemporaryDirectory() as folder:
            make_pack(options, Path(folder, "gpu-check"))
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    size = options.output.stat().st_size
    print(f"{options.output}: {size / 1e6:.1f} MB. Unpack it beside a GPU, and start gpu-check/run.")
    if size >= MOST_BYTES:
        print(f"error: the pack should be under {MOST_BYTES / 1e6:.0f} MB", file=sys.stderr)
    return 1 if size >= MOST_BYTES else 0


if __name__ == "__main__":
    sys.exit(main())
