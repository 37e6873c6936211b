"""The audio that two one-thread replicas process, against one."""

import shutil
import statistics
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
    # The one is a program without collectives, so the two pay for all that they add.
    rounds = [
        (
            compiler.time(MODEL, workload, "--threads=1").step_seconds,
            replicated.train(both, *options, launcher=(*MPIRUN, *LOCAL)).step_seconds,
        )
        for _ in range(setup.rounds)
    ]
    one, two = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    count = len(replicated.plan["all_reduces"])
    report.figures[MODEL] = {"one_seconds": one, "two_seconds": two, "all_reduces": count, "rounds": rounds}
    report.add_row(
        "A step of one replica, and of two with a batch each, on one thread:",
        {
            "Model": MODEL,
            "One, s": median_and_range([seconds for seconds, _ in rounds]),
            "Two, s": median_and_range([seconds for _, seconds in rounds]),
            "Audio": report.at_least("the gain from a second replica", 2 * one / two, BAR, "{:.2f}x"),
            "All-reduces": report.at_most("the number of all-reduces", count, 6, "{:.0f}"),
        },
    )
