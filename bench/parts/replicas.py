"""The audio that two one-thread replicas process, against one."""

import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from contenders import write_batch
from machine import BenchmarkError, call_script_function
from report import Report, median_and_range

from parts import Setup

MODEL, BAR = "rnnt", 1.8
MPIRUN = ("mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", 2)
LOCAL = ("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo")


def measure(setup: Setup, report: Report) -> None:
    if setup.threads < 2:
        raise BenchmarkError("two replicas need two CPUs")
    if shutil.which("mpirun") is None:
        call_script_function("install_packages", "openmpi-bin")
    compiler, workload = setup.compiler, setup.workload
    bucket = f"--buckets={workload.seconds:g}x{workload.tokens}"
    replicated = compiler.compile(MODEL, workload.batch, bucket, "--collectives=mpi")
    both = write_batch(compiler.new_folder(), replace(workload, batch=2 * workload.batch))
    options = ("--steps", workload.steps, "--threads=1")

    def time_one() -> float:
        """Without collectives, so that the replicas pay for all that those add."""
        return compiler.time(MODEL, workload, "--threads=1").step_seconds

    def time_replicas() -> float:
        return replicated.train(both, *options, launcher=(*MPIRUN, *LOCAL)).step_seconds

    def time_strangers() -> float:
        """Two processes that share only the machine: the most that replicas could reach."""
        with ThreadPoolExecutor(2) as pool:
            return max(run.result() for run in [pool.submit(time_one), pool.submit(time_one)])

    rounds = [(time_one(), time_replicas(), time_strangers()) for _ in range(setup.rounds)]
    times = [list(seconds) for seconds in zip(*rounds, strict=True)]
    one, two, strangers = map(statistics.median, times)
    count = len(replicated.plan["all_reduces"])
    report.figures[MODEL] = {
        "one_seconds": one,
        "two_seconds": two,
        "separate_seconds": strangers,
        "all_reduces": count,
    }
    report.add_row(
        "A step on one thread: of one process, of two replicas, and of two separate processes at once:",
        {
            "Model": MODEL,
            "One, s": median_and_range(times[0]),
            "Replicas, s": median_and_range(times[1]),
            "Their audio": report.at_least("the gain from a second replica", 2 * one / two, BAR, "{:.2f}x"),
            "Separate, s": median_and_range(times[2]),
            "Theirs": f"{2 * one / strangers:.2f}x",
            "All-reduces": report.at_most("the number of all-reduces", count, 6, "{:.0f}"),
        },
    )
