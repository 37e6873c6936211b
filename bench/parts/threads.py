"""A step on two threads against one."""

import statistics
from dataclasses import replace

from machine import BenchmarkError
from report import Report

from parts import Setup

BAR = 1.85


def measure(setup: Setup, report: Report) -> None:
    if setup.threads < 2:
        raise BenchmarkError("two threads need two CPUs")
    shorter = replace(setup.workload, steps=2)  # Short rounds, so that both meet the same load on the host.
    for model in setup.models:
        rounds = [
            [setup.compiler.time(model, shorter, f"--threads={threads}").step_seconds for threads in (1, 2)]
            for _ in range(setup.rounds)
        ]
        one, two = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
        report.figures[model] = {"one_thread_seconds": one, "two_threads_seconds": two}
        speedup = report.at_least(f"{model}'s gain from a second thread", one / two, BAR, "{:.2f}x")
        row = {"Model": model, "One, s": f"{one:.2f}", "Two, s": f"{two:.2f}", "Ratio": speedup}
        report.add_row("A step on one thread and on two:", row)
