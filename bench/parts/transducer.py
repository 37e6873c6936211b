"""The transducer's joint and loss on a large batch, as bench/transducer.c measures them."""

import json

from machine import BenchmarkError, run
from report import Report

from parts import Setup

BAR_MEGABYTES = 500


def measure(setup: Setup, report: Report) -> None:
    program = setup.compiler.stapes.with_name("bench_transducer")
    if not program.exists():
        raise BenchmarkError(f"there is no {program}: build the target {program.name}")
    figures = report.figures = json.loads(run(program).output)
    memories = {
        "Resident": "resident_bytes",
        "Planned": "planned_bytes",
        "Planned for CUDA": "cuda_planned_bytes",
    }
    row = {
        "Full lengths, s": f"{figures['full_seconds']:.1f}",
        "Half of both, s": f"{figures['half_seconds']:.1f}",
    }
    for title, key in memories.items():
        row[f"{title}, MB"] = report.at_most(
            f"the transducer's '{title}, MB'", figures[key] / 1e6, BAR_MEGABYTES, "{:.0f}"
        )
    caption = (
        "The transducer's joint and loss at B={batch}, T={frames}, U={tokens}, V={classes} and width {width}:"
    )
    report.add_row(caption.format(**figures), row)
