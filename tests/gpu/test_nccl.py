"""The stand-in NCCL sums across processes, and refuses what the real one's documentation forbids."""

import ctypes
import functools
import multiprocessing
import os
import signal
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from stand_in import Gpu

FLOAT, INVALID_ARGUMENT, INVALID_USAGE = 7, 4, 5
VALUES = np.arange(20000, dtype=np.float32)  # More than one meeting of the ranks carries.


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


class Rank:
    def __init__(self, gpu: Gpu, unique: UniqueId, index: int, count: int, device: int) -> None:
        gpu.call("cuCtxSetCurrent", gpu.create("cuDevicePrimaryCtxRetain", device))
        self.gpu, self.index, self.device = gpu, index, device
        self.stream = gpu.create("cuStreamCreate", 1)
        self.address = gpu.upload(VALUES * (index + 1))
        handle = np.zeros(1, np.uint64)
        self.joining = gpu.status("ncclCommInitRank", handle, count, unique, index)
        self.communicator = int(handle[0])

    def sum(self, count: int = len(VALUES), offset: int = 0, stream: int | None = None) -> int:
        buffers = (self.address, self.address + offset)
        return self.gpu.status(
            "ncclAllReduce", *buffers, count, FLOAT, 0, self.communicator, stream or self.stream
        )

    def capture_sum(self) -> int:
        self.gpu.call("cuStreamBeginCapture_v2", self.stream, 1)
        assert self.sum() == 0
        graph = np.zeros(1, np.uint64)
        self.gpu.call("cuStreamEndCapture", self.stream, graph)
        ready = self.gpu.create("cuGraphInstantiateWithFlags", int(graph[0]), 0)
        self.gpu.call("cuGraphDestroy", int(graph[0]))
        return ready

    def launch(self, ready: int) -> None:
        self.gpu.call("cuGraphLaunch", ready, self.stream)

    def wait(self) -> int:
        return self.gpu.status("cuStreamSynchronize", self.stream)


Work = Callable[[Rank], None]
Job = Callable[..., str]
# This process may have JAX's threads by now, so the ranks are forked from a fresh one.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["numpy", "pytest"])


def be_rank(work: Work, unique: bytes, index: int, devices: tuple[int, ...], log: Path) -> None:
    signal.alarm(60)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    for name in [name for name in os.environ if name.startswith("STAPES_GPU_")]:
        del os.environ[name]
    os.environ["STAPES_GPU_COUNT"] = "2"
    gpu = Gpu()
    gpu.call("cuInit", 0)
    work(Rank(gpu, UniqueId.from_buffer_copy(unique), index, len(devices), devices[index]))


@pytest.fixture
def job(gpu: Gpu, tmp_path: Path) -> Job:
    """Runs a function as each rank, in a process of its own, and gives their messages."""

    def run(work: Work, devices: tuple[int, ...] = (0, 1)) -> str:
        unique, log = UniqueId(), tmp_path / "messages"
        gpu.call("ncclGetUniqueId", ctypes.byref(unique))
        log.touch()
        ranks = [
            PROCESSES.Process(target=be_rank, args=(work, bytes(unique), index, devices, log))
            for index in range(len(devices))
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        assert [rank.exitcode for rank in ranks] == [0] * len(devices), log.read_text()
        return log.read_text()

    return run


def launch_twice(rank: Rank) -> None:
    ready = rank.capture_sum()
    assert np.array_equal(rank.gpu.download(rank.address, VALUES), VALUES * (rank.index + 1))
    rank.launch(ready)
    rank.launch(ready)
    assert rank.wait() == 0
    assert np.array_equal(rank.gpu.download(rank.address, VALUES), 6 * VALUES)
    assert rank.gpu.status("ncclCommDestroy", rank.communicator) == INVALID_USAGE
    rank.gpu.call("cuGraphExecDestroy", ready)
    rank.gpu.call("ncclCommDestroy", rank.communicator)
    assert rank.sum() == INVALID_ARGUMENT


def test_a_captured_sum_runs_at_each_launch(job: Job) -> None:
    job(launch_twice)


def other_counts(rank: Rank) -> None:
    rank.sum(10 + rank.index)


def other_collectives(rank: Rank) -> None:
    if rank.index == 0:
        rank.sum(10)
    else:
        rank.gpu.call(
            "ncclBroadcast", rank.address, rank.address, 10, FLOAT, 0, rank.communicator, rank.stream
        )


def one_captures(rank: Rank) -> None:
    if rank.index == 0:
        rank.sum()
    else:
        rank.launch(rank.capture_sum())


def other_graphs(rank: Rank) -> None:
    rank.launch([rank.capture_sum(), rank.capture_sum()][rank.index])


def one_groups(rank: Rank) -> None:
    if rank.index == 0:
        rank.gpu.call("ncclGroupStart")
    rank.sum()
    if rank.index == 0:
        rank.gpu.call("ncclGroupEnd")


def fail_after(calls: Work, rank: Rank) -> None:
    calls(rank)
    assert rank.wait() != 0


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (other_counts, "give different counts"),
        (other_collectives, "call different collectives"),
        (one_captures, "disagree on whether the call is captured"),
        (other_graphs, "launch graphs of different captures"),
        (one_groups, "group their calls differently"),
    ],
)
def test_ranks_must_agree(job: Job, calls: Work, message: str) -> None:
    assert message in job(functools.partial(fail_after, calls))


def fail_to_join(rank: Rank) -> None:
    assert rank.joining == INVALID_USAGE


def test_ranks_need_a_gpu_each(job: Job) -> None:
    job(fail_to_join, devices=(1, 1))


def give_foreign_things(rank: Rank) -> None:
    gpu = rank.gpu
    assert rank.sum(len(VALUES) + 1) == INVALID_ARGUMENT
    assert rank.sum(10, offset=4) == INVALID_ARGUMENT
    gpu.call("cuCtxSetCurrent", gpu.create("cuDevicePrimaryCtxRetain", 1))
    foreign = gpu.create("cuStreamCreate", 1)
    gpu.call("cuCtxSetCurrent", gpu.create("cuDevicePrimaryCtxRetain", 0))
    assert rank.sum(stream=foreign) == INVALID_ARGUMENT


def test_buffers_and_streams_are_the_communicators(job: Job) -> None:
    job(give_foreign_things, devices=(0,))


def sum_in_a_group(rank: Rank) -> None:
    assert rank.gpu.status("ncclGroupEnd") == INVALID_USAGE
    rank.gpu.call("ncclGroupStart")
    assert (rank.sum(), rank.wait()) == (0, 0)
    assert np.array_equal(rank.gpu.download(rank.address, VALUES), VALUES * (rank.index + 1))
    rank.gpu.call("ncclGroupEnd")
    assert rank.gpu.status("ncclCommDestroy", rank.communicator) == INVALID_USAGE
    assert rank.wait() == 0
    assert np.array_equal(rank.gpu.download(rank.address, VALUES), 3 * VALUES)


def test_a_group_holds_its_calls_until_it_ends(job: Job) -> None:
    job(sum_in_a_group)
