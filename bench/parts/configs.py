"""Each of TensorFlowASR's model configs compiles for both targets, and takes two finite steps on the CPU."""

import json
import math
import shutil
import sys
from pathlib import Path

from contenders import write_manifest
from machine import SHARED, BenchmarkError, run
from report import Report
from upstream_configs import PARAMETERS, find_configs

from parts import Setup

SECONDS, BATCH, STEPS = 0.8, 2, 2
# Callbacks would write checkpoints of a gigabyte, to folders of the configs' author.
OPTIONS = [f"--buckets={SECONDS}x6", f"--batch-size={BATCH}", "--set=learning_config.callbacks=[]", "--json"]


def try_config(setup: Setup, report: Report, name: str, config: list[object], folder: Path) -> None:
    compile_it = [setup.compiler.stapes, "compile", *config, *OPTIONS, "-o", folder / "program"]
    cache = {"STAPES_CACHE": str(setup.compiler.folder / "configs-cache")}
    for_cuda = run(*compile_it, "--target=cuda", "--arch=sm_80", environment=cache)
    for_cpu = run(*compile_it, environment=cache)
    manifest = write_manifest(folder, [(SECONDS, "the"), (SECONDS * 0.8, "of a")])
    run(folder / "program", "train", "--data", manifest, "--out", folder, "--steps", STEPS)
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    # JSON has null for what is not finite.
    numbers = [step[key] for step in steps for key in ("loss", "total_loss", "gradient_norm")]
    if len(steps) != STEPS or not all(number is not None and math.isfinite(number) for number in numbers):
        raise BenchmarkError(f"{name} did not take {STEPS} finite steps: {steps}")

    count, losses = json.loads(for_cpu.output)["parameters"], [step["loss"] for step in steps]
    size = f"{count:,}"
    if name in PARAMETERS:
        size = report.judge(f"the size of {name}", size, f"{PARAMETERS[name]:,}", count == PARAMETERS[name])
    report.figures[name] = {"parameters": count, "losses": losses}
    print(f"{name}: {size} parameters, losses {losses}", file=sys.stderr)
    report.add_row(
        f"TensorFlowASR's configs, on {BATCH} utterances of up to {SECONDS} s, sharing a kernel cache:",
        {
            "Config": name,
            "Parameters (TensorFlowASR's)": size,
            "Compile for CPU, s": f"{for_cpu.seconds:.1f}",
            "For CUDA, s": f"{for_cuda.seconds:.1f}",
            "Losses": ", ".join(f"{loss:.1f}" for loss in losses),
        },
    )


def measure(setup: Setup, report: Report) -> None:
    configs = find_configs(SHARED)
    report.misses += [f"the config {name} is missing" for name in PARAMETERS if name not in configs]
    for name, config in configs.items():
        folder = setup.compiler.new_folder()
        try:
            try_config(setup, report, name, config, folder)
        except BenchmarkError as error:
            print(f"error: {error}", file=sys.stderr)
            report.misses.append(f"the config {name} did not compile and train")
        shutil.rmtree(folder)
