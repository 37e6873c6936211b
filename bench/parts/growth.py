"""Time and memory at ten times the length, and at ten times the batch, against the arithmetic's growth."""

from dataclasses import replace

from contenders import Workload
from report import Report

from parts import Setup

# Large enough that the optimizer's fixed cost does not hide what grows.
BASE = Workload(batch=2, seconds=4, tokens=16, steps=4)
GROWN = {
    "length": replace(BASE, seconds=10 * BASE.seconds, tokens=10 * BASE.tokens, steps=2),
    "batch": replace(BASE, batch=10 * BASE.batch, steps=2),
}


def measure(setup: Setup, report: Report) -> None:
    compiler = setup.compiler
    for model in setup.models:
        flops = {
            workload: compiler.for_workload(model, workload).flops for workload in (BASE, *GROWN.values())
        }
        base = compiler.time(model, BASE)
        for what, workload in GROWN.items():
            grown, name = compiler.time(model, workload), f"{model} at ten times the {what}"
            arithmetic = flops[workload] / flops[BASE]
            time, memory = grown.step_seconds / base.step_seconds, grown.resident_bytes / base.resident_bytes
            report.figures[name] = {
                "arithmetic": arithmetic,
                "time": time,
                "memory": memory,
                "step_seconds": grown.step_seconds,
            }
            report.add_row(
                f"Growth from {BASE.batch} rows of {BASE.seconds:g} s, against that of FLOPs:",
                {
                    "Model": model,
                    "Ten times the": what,
                    "Time": report.at_most(f"the time of {name}", time, arithmetic, "{:.1f}x"),
                    "Memory": report.at_most(f"the memory of {name}", memory, arithmetic, "{:.1f}x"),
                },
            )
