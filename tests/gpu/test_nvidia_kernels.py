"""The executor runs NVIDIA's own kernels, so it reads PTX as NVIDIA means it."""

import ctypes
import hashlib
import importlib.util
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pytest
from stand_in import BUILD, Array, Gpu, find_tool

SOURCES = Path(__file__).parent / "nvidia"
TO_PTX = ("-ptx", "-arch=sm_80")


def missing(what: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def cutlass_headers() -> Path:
    if given := os.environ.get("CUTLASS_INCLUDE"):
        return Path(given)
    package = importlib.util.find_spec("cutlass_library")
    if package is None or package.origin is None:
        missing("CUTLASS (PyPI's nvidia-cutlass)")
    return Path(package.origin).parent / "source/include"


def compiled(name: str, *options: str) -> Path:
    """nvcc's output, kept in the build folder."""
    nvcc = find_tool("nvcc") or missing("nvcc")
    command = [nvcc, "-std=c++17", "-DNDEBUG", "--expt-relaxed-constexpr", *options]
    version = subprocess.check_output([nvcc, "--version"])
    key = hashlib.sha256(version + repr(command).encode())
    key.update((SOURCES / name).read_bytes())
    output = BUILD / "tests/gpu/nvidia" / f"{Path(name).stem}-{key.hexdigest()[:16]}"
    if not output.exists():
        output.parent.mkdir(exist_ok=True)
        unfinished = output.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, SOURCES / name, "-o", unfinished], check=True)
        unfinished.rename(output)
    return output


def masked(values: Array, mask: int) -> Array:
    return (values.view(np.uint32) & np.uint32(mask)).view(np.float32)


@pytest.mark.parametrize("element", ["bfloat16_t", "tfloat32_t", "half_t"])
@pytest.mark.parametrize("layouts", [("Row", "Column"), ("Column", "Row")])
def test_cutlass_gemm(gpu: Gpu, report: Callable[[], Any], element: str, layouts: tuple[str, str]) -> None:
    ptx = compiled("cutlass_gemm.cu", *TO_PTX, f"-I{cutlass_headers()}").read_text()
    name = "_".join(["multiply", element, *layouts])
    assert "cp.async" in ptx.split(f".entry {name}(")[1].split(".entry")[0]
    m, n, k = 136, 72, 200  # No multiples of the tile.
    random = np.random.default_rng(1)
    a, b, c = (random.standard_normal(s, np.float32) for s in [(m, k), (k, n), (m, n)])
    addresses, used = [], []
    for values, layout in zip((a, b), layouts, strict=True):
        if element == "bfloat16_t":
            stored = (values.view(np.uint32) >> 16).astype(np.uint16)
            used.append(masked(values, 0xFFFF0000))
        elif element == "half_t":
            stored = values.astype(np.float16)
            used.append(stored)
        else:
            stored = values
            used.append(masked(values, 0xFFFFE000))
        addresses.append(gpu.upload(stored if layout == "Row" else stored.T))
    addresses += [gpu.upload(c), gpu.create("cuMemAlloc_v2", c.nbytes)]
    function = gpu.load(ptx, name)
    status = gpu.launch(function, *addresses, m, n, k, grid=(3, 2), threads=128, shared=24576)
    assert status == 0
    expected = 2 * used[0].astype(np.float64) @ used[1].astype(np.float64) - c
    np.testing.assert_allclose(gpu.download(addresses[3], c), expected, 2e-6, 1e-4)
    # CUTLASS lays its tiles out to avoid bank conflicts, so the counters must find none.
    loop = [line for line in report()["lines"] if line["in_loop"]]
    assert sum(line["shared_wavefronts"] for line in loop) > 0
    assert sum(line["shared_conflicts"] for line in loop) == 0
    assert sum(line["mma_flops"] for line in loop) >= 2 * m * n * k


@pytest.mark.parametrize("count", [1, 33, 100, 160])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("sum_floats", "f4"), ("sum_integers", "i4"), ("sum_by_raking", "i8")],
)
def test_cub_reduction(gpu: Gpu, name: str, kind: str, count: int) -> None:
    function = gpu.load(compiled("cub_blocks.cu", *TO_PTX).read_text(), name)
    values = np.random.default_rng(2).integers(-9999, 9999, (3, 160)).astype(kind)
    expected = values[:, :count].sum(1).astype(kind)
    sums = gpu.create("cuMemAlloc_v2", expected.nbytes)
    arguments = (gpu.upload(values), sums, count)
    assert gpu.launch(function, *arguments, grid=(3, 1), threads=160) == 0
    np.testing.assert_array_equal(gpu.download(sums, expected), expected)


@pytest.mark.parametrize(("name", "kind"), [("scan", "i4"), ("sort", "f4")])
def test_cub_scan_and_sort(gpu: Gpu, name: str, kind: str) -> None:
    function = gpu.load(compiled("cub_blocks.cu", *TO_PTX).read_text(), name)
    values = (np.random.default_rng(3).standard_normal(160) * 100).astype(kind)
    address = gpu.upload(values)
    assert gpu.launch(function, address, threads=160) == 0
    expected = values.cumsum() if name == "scan" else np.sort(values)
    np.testing.assert_array_equal(gpu.download(address, values), expected)


def test_arithmetic_matches_the_host_bit_for_bit(gpu: Gpu) -> None:
    ptx = compiled("arithmetic.cu", *TO_PTX, "-fmad=false").read_text()
    host_flags = "-Xcompiler=-fPIC,-ffp-contract=off,-fwrapv"
    host = ctypes.CDLL(str(compiled("arithmetic.cu", "-shared", host_flags)))
    count, random = 8192, np.random.default_rng(4)
    words = random.integers(-(2**63), 2**63, (count, 2))
    words >>= random.integers(0, 64, words.shape)
    words <<= random.integers(0, 64, words.shape) * random.integers(0, 2, words.shape)
    # Few significant bits make ties; wide exponents make subnormals and overflows.
    shape = (count, 3)
    grain = 2.0 ** random.choice([2, 8, 11, 24, 52], shape)
    values = np.round(random.standard_normal(shape) * grain) / grain
    values *= 2.0 ** np.round(random.normal(0, random.choice([2, 12, 80], shape)))
    edges = random.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 65520, 0.5], shape)
    values = np.where(random.random(shape) < 0.1, edges, values)
    expected = np.zeros((count, 200), np.uint64)
    addresses = [gpu.upload(array) for array in (words, values, expected)]
    host.on_host(words.ctypes, values.ctypes, expected.ctypes, count)
    function = gpu.load(ptx, "on_device")
    assert gpu.launch(function, *addresses, grid=(count // 64, 1), threads=64) == 0
    wrong = np.argwhere(gpu.download(addresses[2], expected) != expected)
    assert expected.any()
    assert {column: (words[row], values[row]) for row, column in wrong} == {}


def test_math_library(gpu: Gpu) -> None:
    ptx = compiled("arithmetic.cu", *TO_PTX, "-fmad=false").read_text()
    inputs = np.random.default_rng(5).normal(0, 8, 256).astype(np.float32)
    inputs[::7] = -1e6 * np.abs(inputs[::7])  # The sine's slow path.
    x = inputs.astype(np.float64)
    columns = [np.exp(x), np.log(abs(x)), np.tanh(x), np.sin(x)]
    expected = np.stack([*columns, abs(x) ** -0.5, abs(x) ** 1.5], 1).astype("f4")
    output = gpu.create("cuMemAlloc_v2", expected.nbytes)
    function = gpu.load(ptx, "functions")
    assert gpu.launch(function, gpu.upload(inputs), output, threads=256) == 0
    np.testing.assert_array_max_ulp(gpu.download(output, expected), expected, 4)
