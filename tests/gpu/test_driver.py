"""The driver API: its settings, limits, deferred work and capture."""

import ctypes
from typing import Any

import numpy as np
import pytest
from stand_in import HEADER, Array, Error, Gpu, kernel

WORDS = np.zeros(32, np.uint32)
OUT = np.zeros(1, np.uint64)
APPEND_DIGIT = "ld.global.u32 %r0, [%own]; mad.lo.u32 %r0, %r0, 10, {}; st.global.u32 [%own], %r0;"
MAX_DYNAMIC_SHARED = 8


def pretend(gpu: Gpu, monkeypatch: pytest.MonkeyPatch, **settings: Any) -> int:
    for name, value in settings.items():
        monkeypatch.setenv(f"STAPES_GPU_{name.upper()}", str(value))
    return gpu.status("cuInit", 0)


def pinned(gpu: Gpu) -> Array:
    address = gpu.create("cuMemAllocHost_v2", WORDS.nbytes)
    return np.ctypeslib.as_array((ctypes.c_uint32 * len(WORDS)).from_address(address))


class TwoStreams:
    """Each stream's kernel appends that stream's digit to a number, which so records their order."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.address = gpu, gpu.upload(WORDS)
        self.streams = {digit: gpu.create("cuStreamCreate", 1) for digit in (1, 2)}
        self.kernels = {digit: gpu.load_checked(kernel(APPEND_DIGIT.format(digit))) for digit in (1, 2)}
        self.event = gpu.create("cuEventCreate", 0)

    def do(self, steps: str) -> None:
        """`1` launches on stream 1; `1>2` makes stream 2 wait for stream 1."""
        for step in steps.split():
            first, last = int(step[0]), int(step[-1])
            if first == last:
                assert self.gpu.launch(self.kernels[first], self.address, stream=self.streams[first]) == 0
            else:
                self.gpu.call("cuEventRecord", self.event, self.streams[first])
                self.gpu.call("cuStreamWaitEvent", self.streams[last], self.event, 0)

    def number(self) -> int:
        self.gpu.call("cuStreamSynchronize", self.streams[1])
        return int(self.gpu.download(self.address, WORDS)[0])

    def end_capture(self) -> int:
        return self.gpu.status("cuStreamEndCapture", self.streams[1], OUT)


def test_settings(gpu: Gpu, monkeypatch: pytest.MonkeyPatch) -> None:
    assert pretend(gpu, monkeypatch, driver=12.4, capability=8.6, count=3, memory_mib=1) == 0
    assert gpu.create("cuDriverGetVersion") == 12040
    assert gpu.create("cuDeviceGetCount") == 3
    assert [gpu.create("cuDeviceGetAttribute", key, 2) for key in (75, 76, 97)] == [8, 6, 101376]
    address = gpu.create("cuMemAlloc_v2", 2**20)
    assert gpu.status("cuMemAlloc_v2", OUT, 1) == Error.OUT_OF_MEMORY
    gpu.call("cuMemFree_v2", address)
    assert gpu.create("cuMemGetInfo_v2", OUT) == 2**20
    assert pretend(gpu, monkeypatch, count=0) == Error.NO_DEVICE
    assert pretend(gpu, monkeypatch, count="many") == Error.INVALID_VALUE
    assert pretend(gpu, monkeypatch, count=1) == 0


def test_handles_belong_to_their_context(gpu: Gpu, monkeypatch: pytest.MonkeyPatch) -> None:
    pretend(gpu, monkeypatch, count=2)
    stream, address = gpu.create("cuStreamCreate", 0), gpu.upload(WORDS)
    gpu.call("cuCtxPushCurrent_v2", gpu.create("cuDevicePrimaryCtxRetain", 1))
    assert gpu.status("cuStreamSynchronize", stream) == Error.INVALID_HANDLE
    assert gpu.status("cuMemsetD8_v2", address, 0, 1) == Error.INVALID_VALUE
    gpu.call("cuCtxPopCurrent_v2", None)
    gpu.call("cuDevicePrimaryCtxRelease_v2", 1)
    gpu.call("cuStreamDestroy_v2", stream)
    assert gpu.status("cuStreamSynchronize", stream) == Error.INVALID_HANDLE
    gpu.call("cuCtxSetCurrent", None)
    assert gpu.status("cuCtxSynchronize") == Error.INVALID_CONTEXT


@pytest.mark.parametrize(
    ("settings", "image", "error", "logged"),
    [
        ({}, "\x7fELF", Error.NO_BINARY, ""),
        ({"driver": 11.8}, HEADER, Error.PTX_VERSION, "this driver's is 7.8"),
        ({"driver": 12.0}, HEADER, 0, ""),
        ({"capability": 7.5}, HEADER, Error.INVALID_PTX, "sm_80 does not run on sm_75"),
        (
            {},
            kernel("cp.async.wait_all;").replace("sm_80", "sm_61"),
            Error.INVALID_PTX,
            "needs .target sm_80",
        ),
        ({}, HEADER + ".entry k(.param .b8 p[4097]) { ret; }", Error.INVALID_PTX, "parameters exceed 4096"),
    ],
)
def test_loading(
    gpu: Gpu, monkeypatch: pytest.MonkeyPatch, settings: dict[str, float], image: str, error: int, logged: str
) -> None:
    pretend(gpu, monkeypatch, **settings)
    log = ctypes.create_string_buffer(200)
    options, values = np.array([5, 6], np.int32), np.array([ctypes.addressof(log), len(log)], np.uint64)
    assert gpu.status("cuModuleLoadDataEx", OUT, image.encode(), 2, options, values) == error
    assert logged in log.value.decode()
    assert values[1] == len(log.value)


def test_launch_limits(gpu: Gpu) -> None:
    free, fixed = gpu.load_checked(kernel("")), gpu.load_checked(kernel("", tuning=".reqntid 64"))
    assert gpu.launch(free, 0, threads=1024) == gpu.launch(fixed, 0, threads=64) == 0
    assert gpu.launch(free, 0, threads=1025) == gpu.launch(fixed, 0, threads=32) == Error.INVALID_VALUE
    assert gpu.launch(free, 0, grid=(0, 1)) == gpu.launch(free, 0, grid=(1, 65536)) == Error.INVALID_VALUE
    assert gpu.launch(free, 0, shared=49152 - 4096) == 0
    assert gpu.launch(free, 0, shared=49152 - 4095) == Error.INVALID_VALUE


@pytest.mark.parametrize(("capability", "kibibytes"), [(8.0, 163), (8.9, 99), (9.0, 227)])
def test_large_shared_memory(
    gpu: Gpu, monkeypatch: pytest.MonkeyPatch, capability: float, kibibytes: int
) -> None:
    pretend(gpu, monkeypatch, capability=capability)
    most = kibibytes * 1024 - 4096
    function = gpu.load_checked(
        kernel(f"st.shared.u8 [more+{most - 1}], 1;", ".extern .shared .align 16 .b8 more[];")
    )
    assert gpu.status("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, most + 1) == Error.INVALID_VALUE
    gpu.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, most)
    assert gpu.launch(function, 0, shared=most) == gpu.status("cuCtxSynchronize") == 0
    assert gpu.launch(function, 0, shared=most - 1) == 0
    assert gpu.status("cuCtxSynchronize") == Error.ILLEGAL_ADDRESS


@pytest.mark.parametrize(
    ("steps", "number"), [("2 2>1 1", 21), ("2 1", 1), ("1 1>2 2 2>1 1", 121), ("1 2 2>1 1", 211)]
)
def test_a_missing_wait_changes_the_result(gpu: Gpu, steps: str, number: int) -> None:
    two = TwoStreams(gpu)
    two.do(steps)
    assert two.number() == number


def test_only_pageable_memory_may_be_reused_at_once(gpu: Gpu) -> None:
    address, stream = gpu.upload(WORDS), gpu.create("cuStreamCreate", 0)
    for source, expected in [(WORDS.copy(), 1), (pinned(gpu), 2)]:
        source[:] = 1
        gpu.call("cuMemcpyHtoDAsync_v2", address, source, WORDS.nbytes, stream)
        source[:] = 2
        assert set(gpu.download(address, WORDS)) == {expected}


def test_a_download_arrives_with_its_event(gpu: Gpu) -> None:
    target, event = pinned(gpu), gpu.create("cuEventCreate", 0)
    gpu.call("cuMemcpyDtoHAsync_v2", target, gpu.upload(WORDS + 5), WORDS.nbytes, None)
    gpu.call("cuEventRecord", event, None)
    assert 5 not in target
    assert [gpu.status("cuEventQuery", event) for _ in range(2)] == [Error.NOT_READY, 0]
    assert set(target) == {5}


def test_copies_are_checked(gpu: Gpu) -> None:
    address = gpu.create("cuMemAlloc_v2", 8)
    assert gpu.status("cuMemcpyHtoD_v2", address + 1, OUT, 8) == Error.INVALID_VALUE
    gpu.call("cuMemcpyHtoD_v2", address, OUT, 7)
    assert gpu.status("cuMemcpyDtoH_v2", OUT, address, 8) == Error.LAUNCH_FAILED


def test_poison_replaces_only_the_first_clearing(gpu: Gpu, monkeypatch: pytest.MonkeyPatch) -> None:
    pretend(gpu, monkeypatch, poison=1)
    address = gpu.create("cuMemAlloc_v2", WORDS.nbytes)
    gpu.call("cuMemsetD8_v2", address, 0, WORDS.nbytes)
    assert np.isnan(gpu.download(address, WORDS).view(np.float32)).all()
    gpu.call("cuMemsetD32_v2", address, 0, len(WORDS))
    assert not gpu.download(address, WORDS).any()


@pytest.mark.parametrize(("steps", "number"), [("1 1>2 2 2>1 1", 121121), ("1>2 1 2 2>1", 2121)])
def test_a_graph_replays_its_capture(gpu: Gpu, steps: str, number: int) -> None:
    two = TwoStreams(gpu)
    gpu.call("cuStreamBeginCapture_v2", two.streams[1], 0)
    two.do(steps)
    assert two.end_capture() == 0
    executable = gpu.create("cuGraphInstantiateWithFlags", int(OUT[0]), 0)
    gpu.call("cuGraphDestroy", int(OUT[0]))
    assert two.number() == 0
    for _ in range(2):
        gpu.call("cuGraphLaunch", executable, two.streams[1])
    gpu.call("cuGraphExecDestroy", executable)
    assert two.number() == number


def test_a_fork_must_be_joined(gpu: Gpu) -> None:
    two = TwoStreams(gpu)
    gpu.call("cuStreamBeginCapture_v2", two.streams[1], 0)
    two.do("1>2 2 1")
    assert two.end_capture() == Error.CAPTURE_UNJOINED


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("cuMemAlloc_v2", ["out", 4], Error.CAPTURE_UNSUPPORTED),
        ("cuMemFree_v2", ["address"], Error.CAPTURE_UNSUPPORTED),
        ("cuMemcpyDtoH_v2", ["out", "address", 4], Error.CAPTURE_IMPLICIT),
        ("cuStreamSynchronize", ["stream"], Error.CAPTURE_UNSUPPORTED),
        ("cuCtxSynchronize", [], Error.CAPTURE_UNSUPPORTED),
        ("cuEventSynchronize", ["inside"], Error.CAPTURED_EVENT),
        ("cuStreamWaitEvent", ["stream", "outside", 0], Error.CAPTURE_ISOLATION),
        ("cuMemsetD8_v2", ["address", 0, 4], Error.CAPTURE_IMPLICIT),
    ],
)
def test_forbidden_during_capture(gpu: Gpu, name: str, arguments: list[Any], error: Error) -> None:
    stream, inside, outside = (
        gpu.create("cuStreamCreate", 0),
        gpu.create("cuEventCreate", 0),
        gpu.create("cuEventCreate", 0),
    )
    named = {"out": OUT, "address": gpu.upload(WORDS), "stream": stream, "inside": inside, "outside": outside}
    gpu.call("cuEventRecord", outside, stream)
    gpu.call("cuStreamBeginCapture_v2", stream, 0)
    gpu.call("cuEventRecord", inside, stream)
    assert gpu.status(name, *(named.get(argument, argument) for argument in arguments)) == error
    assert gpu.status("cuStreamEndCapture", stream, OUT) == Error.CAPTURE_INVALIDATED
