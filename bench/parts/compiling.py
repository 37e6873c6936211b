"""The time to compile, and from a program's launch to the beginning of its first step."""

from contenders import write_batch
from programs import Program
from report import Report

from parts import Setup

# For the Conformer transducer, by the number of buckets. The other models are held to them too.
COLD_BARS = {1: 8, 8: 40}
CACHED_BAR, START_BAR = 3, 1


def measure_program(setup: Setup, report: Report, model: str, program: Program, buckets: int) -> None:
    cached = program.compile_again().seconds
    manifest = write_batch(setup.compiler.new_folder(), setup.workload)
    start = program.train(manifest, "--steps=1").start_seconds
    name = f"{model} with {buckets} bucket{'s' if buckets > 1 else ''}"
    report.figures[name] = {
        "cold_seconds": program.cold_seconds,
        "cached_seconds": cached,
        "start_seconds": start,
    }
    report.add_row(
        "Compiling and starting, in seconds:",
        {
            "Model": model,
            "Buckets": str(buckets),
            "Cold": report.at_most(
                f"the cold compile of {name}, in s,", program.cold_seconds, COLD_BARS[buckets], "{:.1f}"
            ),
            "From the cache": report.at_most(
                f"the cached compile of {name}, in s,", cached, CACHED_BAR, "{:.1f}"
            ),
            "Launch to step 1": report.at_most(f"the start of {name}, in s,", start, START_BAR, "{:.2f}"),
        },
    )


def measure(setup: Setup, report: Report) -> None:
    for model in setup.models:
        measure_program(setup, report, model, setup.compiler.for_workload(model, setup.workload), 1)
        if model == "conformer":
            measure_program(
                setup, report, model, setup.compiler.for_real_lengths(model, setup.workload.batch), 8
            )
