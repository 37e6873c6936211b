"""The time that `stapes check` takes on the Conformer transducer with 8 buckets of real lengths."""

from machine import run
from programs import REAL_LENGTHS, model_options
from report import Report

from parts import Setup

BAR = 15


def measure(setup: Setup, report: Report) -> None:
    for arch in ("x86-64-v3", "sm_80"):
        folder = setup.compiler.new_folder()
        options = model_options("conformer", setup.workload.batch, "--lock", folder / "lock")
        command = [setup.compiler.stapes, "check", *options]
        update = [f"--arch={arch}", "--buckets=8", "--data", REAL_LENGTHS, "--update"]
        writing = run(*command, *update, environment={"STAPES_CACHE": str(folder / "first")})
        cold, cached = (run(*command, environment={"STAPES_CACHE": str(folder / "second")}) for _ in range(2))
        lines = len((folder / "lock").read_text().splitlines())
        report.figures[arch] = {
            "update_seconds": writing.seconds,
            "cold_seconds": cold.seconds,
            "cached_seconds": cached.seconds,
            "lines": lines,
        }
        report.add_row(
            "`stapes check` on `conformer` with 8 buckets, in seconds:",
            {
                "Target": arch,
                "Cold, with `--update`": report.at_most(
                    f"an update for {arch}", writing.seconds, BAR, "{:.1f}"
                ),
                "Cold": report.at_most(f"a check for {arch}", cold.seconds, BAR, "{:.1f}"),
                "With kernels cached": f"{cached.seconds:.1f}",
                "Lines in the lock": str(lines),
            },
        )
