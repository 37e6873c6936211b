"""A step on two threads against one."""

import statistics
from dataclasses import replace

from machine import BenchmarkError, measure_peak_gflops
from report import Report, median_and_range

from parts import Setup

BAR = 1.85


def measure(setup: Setup, report: Report) -> None:
    if setup.threads < 2:
        raise BenchmarkError("two threads need two CPUs")
    shorter = replace(setup.workload, steps=2)  # Short rounds, so that both meet the same load on the host.
    for model in setup.models:
        seconds: dict[int, list[float]] = {1: [], 2: []}
        peaks: dict[int, list[float]] = {1: [], 2: []}
        for threads in (1, 2) * setup.rounds:
            seconds[threads].append(setup.compiler.time(model, shorter, f"--threads={threads}").step_seconds)
            peaks[threads].append(measure_peak_gflops(setup.compiler.folder, threads))
        one, two = statistics.median(seconds[1]), statistics.median(seconds[2])
        # Where the cores are shared with others, even pure arithmetic gains less than 2.
        peak_gain = statistics.median(peaks[2]) / statistics.median(peaks[1])
        report.figures[model] = {
            "one_thread_seconds": one,
            "two_threads_seconds": two,
            "peak_gain": peak_gain,
        }
        row = {
            "Model": model,
            "One, s": median_and_range(seconds[1]),
            "Two, s": median_and_range(seconds[2]),
            "Ratio": report.at_least(f"{model}'s gain from a second thread", one / two, BAR, "{:.2f}x"),
            "The peak's ratio": f"{peak_gain:.2f}x",
        }
        report.add_row("A step on one thread and on two:", row)
