"""Whole models as CUDA programs, under the stand-in driver."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from gpu_check import CASES, MORE_CASES, SLACKS
from gpu_figures import kernel_labels
from harness import CONFIGS, ROOT, STAPES, run

BUILD = STAPES.parents[1]
# Between them: each precision and loss, relative and streaming attention, and LSTMs in both directions.
SHARE = [("conformer_transducer_streaming", "f32"), ("deepspeech2", "tf32"), ("conformer_ctc", "bf16")]
ALL = [(case, precision) for precision in SLACKS for case in CASES + MORE_CASES]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/gpu"))
    monkeypatch.setenv("STAPES_GPU_POISON", "1")
    monkeypatch.setenv("STAPES_PTXAS", "")


@pytest.mark.parametrize(("case", "precision"), ALL if "STAPES_ALL_TARGETS" in os.environ else SHARE)
def test_results_are_upstreams(conform: Callable[..., None], case: str, precision: str) -> None:
    bucket = "roomy" if precision == "f32" else "tight"
    conform(case, "--target", "cuda", "--precision", precision, slack=SLACKS[precision], only=bucket)


def test_ptxas_makes_a_cubin_for_each_card(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    ptxas = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")
    if ptxas is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no ptxas")
    monkeypatch.setenv("STAPES_PTXAS", ptxas)
    program, options = tmp_path / "program", ("--target=cuda", "--precision=bf16", "--buckets=1x9")
    run(STAPES, "compile", CONFIGS / "conformer_transducer.yml", *options, "-o", program)
    assert b"cuda/sm_80\0" in program.read_bytes()
    assert b"cuda/sm_90\0" in program.read_bytes()
    # The benchmark reads the program's tables by itself.
    labels = kernel_labels(program)
    assert all(symbol.startswith(f"stapes_{label.split()[0]}_") for symbol, label in labels.items())
    assert any(label.startswith("dot encoder/") for label in labels.values())


@pytest.mark.usefixtures("shared")
def test_a_conformer_is_on_tensor_cores_in_few_launches(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STAPES_BUILD", str(BUILD))
    checks = ("--models", "conformer_ctc", "--checks", "tensor-cores", "launches")
    done = run(sys.executable, "-B", ROOT / "bench/gpu_figures.py", *checks)
    assert done.stdout.endswith("Every figure meets its aim.\n")


def test_a_replay_finds_a_wrong_result(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("STAPES_RECORD", str(tmp_path))
    run(BUILD / "tests/test_codegen_cuda_schedules", "row_for_a_warp")
    right, wrong = tmp_path / "row_for_a_warp.0", tmp_path / "row_for_a_warp.1"
    # The file ends with 11 sums, and a byte for each. This changes the last one's sign.
    content = bytearray(wrong.read_bytes())
    content[-12] ^= 0x80
    wrong.write_bytes(content)
    lines = run(BUILD / "tests/replay", wrong, right, tmp_path / "absent", status=1).stdout.splitlines()
    assert lines[0].startswith(f"FAIL  {wrong}: element 10 of value is ")
    assert lines[1:] == [
        f"FAIL  {tmp_path}/absent: it is missing, or is not a recording",
        "1 passed, 2 failed",
    ]
