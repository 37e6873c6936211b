"""A step on two threads against one."""

from dataclasses import replace

from machine import BenchmarkError
from report import Report

from parts import Setup

BAR = 1.85


def measure(setup: Setup, report: Report) -> None:
    if setup.threads < 2:
        raise BenchmarkError("two threads need two CPUs")
    # A step on one thread lasts as long as two on two.
    shorter = replace(setup.workload, steps=1 + setup.workload.steps // 2)
    for model in setup.models:
        one = setup.compiler.time(model, shorter, "--threads=1").step_seconds
        two = setup.compiler.time(model, setup.workload, "--threads=2").step_seconds
        report.figures[model] = {"one_thread_seconds": one, "two_threads_seconds": two}
        speedup = report.at_least(f"{model}'s gain from a second thread", one / two, BAR, "{:.2f}x")
        row = {"Model": model, "One, s": f"{one:.2f}", "Two, s": f"{two:.2f}", "Ratio": speedup}
        report.add_row("A step on one thread and on two:", row)
