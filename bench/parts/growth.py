"""Time and memory at ten times the length, and at ten times the batch, against the arithmetic's growth."""

from dataclasses import replace

from contenders import Workload
from report import Report

from parts import Setup

BASE = Workload(batch=1, seconds=2, tokens=8, steps=6)
GROWN = {
    "length": replace(BASE, seconds=10 * BASE.seconds, tokens=10 * BASE.tokens, steps=3),
    "batch": replace(BASE, batch=10 * BASE.batch, steps=3),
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
                f"Growth from one row of {BASE.seconds:g} s and {BASE.tokens} tokens, against that of FLOPs:",
                {
                    "Model": model,
                    "Ten times the": what,
                    "Time": report.at_most(f"the time of {name}", time, arithmetic, "{:.1f}x"),
                    "Memory": report.at_most(f"the memory of {name}", memory, arithmetic, "{:.1f}x"),
                },
            )
