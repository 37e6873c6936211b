#!/usr/bin/env python3
"""Reports what can be known of the full-size models' CUDA code without a GPU.

The exit status is 1 if a figure misses its aim. docs/gpu.md gives the method.
"""

import argparse
import hashlib
import json
import math
import os
import re
import shutil
import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from contenders import Workload, write_batch
from gpu_models import add_workload_options, model_options
from machine import BUILD, BenchmarkError, run
from report import format_table

LEAST_TENSOR_CORE_SHARE = 0.95
LEAST_SECTOR_USE = 0.90
MOST_LAUNCHES_IN_A_BLOCK = 64

SHARED_MEMORY = re.compile(r"^\.extern \.shared.*\n", re.MULTILINE)

DEPTH_KEYS = {
    "rnnt": "encoder_nlayers",
    "conformer": "encoder_num_blocks",
    "conformer_ctc": "encoder_num_blocks",
    "deepspeech2": "rnn_nlayers",
}
# Little enough for the stand-in driver.
EXECUTED = Workload(batch=8, seconds=0.5, tokens=4, steps=1)


@dataclass
class Model:
    name: str
    workload: Workload
    folder: Path
    cells: dict[str, str] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)

    def emit(self, kind: str, *options: str, precision: str = "bf16") -> str:
        words = model_options(self.name, self.workload, precision)
        return run(BUILD / "bin/stapes", "compile", *words, "--emit", kind, *options).output

    def plan(self, *options: str) -> dict[str, int]:
        words = model_options(self.name, self.workload)
        report = json.loads(run(BUILD / "bin/stapes", "plan", *words, "--json", *options).output)
        return dict(report["buckets"][0])

    def depth_options(self, layers: int) -> list[str]:
        settings = {DEPTH_KEYS[self.name]: str(layers)}
        if self.name == "rnnt":
            settings["encoder_reduction_positions"] = str(["post"] * layers)
            settings["encoder_reduction_factors"] = str([3, 0, 2, 0][:layers])
        return [f"--set=model_config.config.{key}={value}" for key, value in settings.items()]


def training_lines(text: str) -> Iterator[str]:
    """Of the entry point `train`, in the IR or the schedule."""
    entries = re.split(r"^entry ", text, flags=re.MULTILINE)
    yield from next(entry for entry in entries if re.match(r'"?train\b', entry)).splitlines()[1:]


def assemble(ptx: str, card: str, folder: Path) -> dict[str, list[int]]:
    """Each kernel's registers and spilled bytes. ptxas takes minutes, so its answers are kept."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    ptxas = os.environ.get("STAPES_PTXAS") or shutil.which("ptxas") or f"{toolkit}/bin/ptxas"
    version = run(ptxas, "--version").output
    heading, *kernels = re.split(r"^(?=\.visible \.entry )", SHARED_MEMORY.sub("", ptx), flags=re.MULTILINE)
    answers = BUILD / "ptxas-answers"
    answers.mkdir(exist_ok=True)
    paths, unknown = {}, {}
    for kernel in kernels:
        name = kernel.split()[2].partition("(")[0]
        paths[name] = answers / hashlib.sha256(f"{version}{card}{heading}{kernel}".encode()).hexdigest()
        if not paths[name].exists():
            unknown[name] = kernel
    if unknown:
        source = folder / "kernels.ptx"
        source.write_text("".join([heading, *SHARED_MEMORY.findall(ptx), *unknown.values()]))
        log = run(ptxas, "-v", "--gpu-name", card, "-o", source.with_suffix(".cubin"), source).messages
        found = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores.*\n.*Used (\d+) reg", log)
        if len(found) != len(unknown):
            raise BenchmarkError(f"{ptxas} reported on {len(found)} kernels of {len(unknown)}")
        for name, spilled, used in found:
            (folder / "answer").write_text(f"{used} {spilled}")
            shutil.move(folder / "answer", paths[name])
    return {name: [int(word) for word in path.read_text().split()] for name, path in paths.items()}


def check_assembly(model: Model) -> None:
    kernels, registers, spilling = 0, 0, 0
    for precision in ("bf16", "tf32"):
        ptx = model.emit("ptx", precision=precision)
        for card in ("sm_80", "sm_90"):
            answers = assemble(ptx, card, model.folder)
            if len(answers) != ptx.count(".entry "):
                raise BenchmarkError(f"found {len(answers)} kernels of {ptx.count('.entry ')}")
            for kernel, (used, spilled) in answers.items():
                registers = max(registers, used)
                if spilled:
                    spilling += 1
                    model.misses.append(f"{kernel} spills {spilled} bytes in {precision} for {card}")
        kernels += ptx.count(".entry ")
    model.cells |= {"Kernels": str(kernels), "Most registers": str(registers), "Spills": str(spilling)}


def flops_off_tensor_cores(ir: str) -> tuple[int, int]:
    """Those of exact products, and those of depthwise convolutions, which are not products in the IR."""
    shapes: dict[str, list[int]] = {}
    rounds, products, depthwise = [1], 0, 0
    for line in training_lines(ir):
        if line.strip().startswith("}") and len(rounds) > 1:
            rounds.pop()
        if line.endswith("{"):
            bound = re.search(r"\bsize=(\d+)", line)
            rounds.append(rounds[-1] * (int(bound[1]) if bound else 1))
        node = re.match(r" *(%[\w.]+) = (\w+) ?(%[\w.]+)?.* : f32\[([\d, ]*)\]", line)
        if node is None:
            continue
        name, op, left, sizes = node.groups()
        shape = shapes[name] = [int(size) for size in re.findall(r"\d+", sizes)]
        equation = re.search(r'equation="(\w*),\w*->(\w*)"', line)
        if op == "dot" and equation and "mantissa=" not in line:
            axes = zip(equation[1], shapes[left], strict=True)
            terms = math.prod(size for letter, size in axes if letter not in equation[2])
            products += 2 * rounds[-1] * math.prod(shape) * terms
        if op == "multiply" and len(shape) == 4 and line.endswith('/dw_conv"'):
            depthwise += 2 * rounds[-1] * math.prod(shape)
    return products, depthwise


def check_tensor_cores(model: Model) -> None:
    exact, depthwise = flops_off_tensor_cores(model.emit("ir"))
    if exact == 0 or (depthwise == 0 and "conformer" in model.name):
        raise BenchmarkError(f"the IR of {model.name} shows no DFT, or no depthwise convolution")
    plan = model.plan()
    share = (plan["flops"] - exact) / (plan["flops"] + depthwise)
    model.cells |= {
        "GFLOP": f"{(plan['flops'] + depthwise) / 1e9:.0f}",
        "On tensor cores": f"{share:.1%}",
        "Launches": str(plan["launches"]),
    }
    if share < LEAST_TENSOR_CORE_SHARE:
        model.misses.append(
            f"{share:.1%} of the FLOPs are on tensor cores: exact products have {exact / 1e9:.1f} G, "
            f"and depthwise convolutions {depthwise / 1e9:.1f} G"
        )


def count_optimizer_launches(schedule: str) -> int:
    """Those in which every kernel is the optimizer's. A launch's parts are indented under it."""
    launches = re.split(r"\n(?=  \S)", "\n".join(training_lines(schedule)))
    kernels = ([line for line in launch.splitlines() if ": loads" in line] for launch in launches)
    return sum(all(" in optimizer" in line for line in lines) for lines in kernels if lines)


def check_launches(model: Model) -> None:
    model.cells["A block's (+ optimizer)"] = "-"
    if "conformer" not in model.name:
        return
    few, many = model.depth_options(8), model.depth_options(16)
    total = (model.plan(*many)["launches"] - model.plan(*few)["launches"]) / 8
    counts = [count_optimizer_launches(model.emit("schedule", *options)) for options in (few, many)]
    optimizer = (counts[1] - counts[0]) / 8
    model.cells["A block's (+ optimizer)"] = f"{total - optimizer:.1f} (+ {optimizer:.1f})"
    if total - optimizer > MOST_LAUNCHES_IN_A_BLOCK:
        model.misses.append(f"a block takes {total - optimizer:.1f} launches")


def kernel_labels(program: Path) -> dict[str, str]:
    """The op, layer and shape of a launch of each kernel, from the tables of runtime/core/program.h."""
    content = program.read_bytes()
    image = content[content.index(b"stapes\0p" + struct.pack("<q", 1)) :]
    spans = struct.unpack_from("<16q", image, 72)

    def rows(offset: int, count: int, fields: int) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack(f"<{fields}q", image[offset : offset + 8 * fields * count]))

    def name(offset: int) -> str:
        return image[spans[0] + offset : image.index(0, spans[0] + offset)].decode()

    attachments = {name(key): (offset, size) for key, offset, size in rows(spans[14], spans[15], 3)}
    offset, size = attachments["cuda/kernels"]
    kernels = rows(offset, size // 24, 3)
    return {name(kernels[row[1]][0]): name(row[7]) for row in rows(spans[8], spans[9], 12) if row[0] == 0}


def check_main_loops(model: Model) -> None:
    program, counters = model.folder / "program", model.folder / "counters.json"
    options = [*model_options(model.name, EXECUTED), *model.depth_options(2)]
    run(BUILD / "bin/stapes", "compile", *options, "-o", program, environment={"STAPES_PTXAS": ""})
    data = ("--data", write_batch(model.folder, EXECUTED), "--out", model.folder / "run")
    stand_in = {"LD_LIBRARY_PATH": str(BUILD / "tests/gpu"), "STAPES_GPU_COUNTERS": str(counters)}
    run(program, "train", *data, "--steps", 1, environment=stand_in)
    labels, conflicts, loads = kernel_labels(program), 0, {}
    for kernel in json.loads(counters.read_text())["kernels"]:
        # In bf16 these two are all that a main loop does with memory, and nothing else uses them.
        lines = [line for line in kernel["lines"] if line["opcode"].startswith(("cp.async", "ldmatrix"))]
        conflicts += (own := sum(line["shared_conflicts"] for line in lines))
        if own:
            model.misses.append(f"{labels[kernel['name']]} has {own} bank conflicts")
        if sectors := sum(line["global_load_sectors"] for line in lines):
            loads[kernel["name"]] = (sum(line["global_load_bytes"] for line in lines), 32 * sectors)
    used, loaded = (sum(counts) for counts in zip(*loads.values(), strict=True))
    shares = {name: own_used / own_loaded for name, (own_used, own_loaded) in loads.items()}
    model.cells |= {
        "Bank conflicts": str(conflicts),
        "Sector use": f"{used / loaded:.1%}",
        "Least of a kernel": f"{min(shares.values()):.1%}",
    }
    for name, share in shares.items():
        if share < LEAST_SECTOR_USE:
            model.misses.append(f"{labels[name]} uses {share:.1%} of the sectors that it loads")


CHECKS = {
    "ptxas": check_assembly,
    "tensor-cores": check_tensor_cores,
    "launches": check_launches,
    "main-loops": check_main_loops,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workload_options(parser)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS), help="default: all")
    options = parser.parse_args()
    workload = Workload(options.batch, options.seconds, options.tokens, steps=1)
    models = []
    try:
        for name in dict.fromkeys(options.models):
            with tempfile.TemporaryDirectory() as folder:
                models.append(Model(name, workload, Path(folder), {"Model": name}))
                for check in options.checks:
                    CHECKS[check](models[-1])
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(format_table([model.cells for model in models]))
    misses = [f"miss: {model.name}: {miss}" for model in models for miss in model.misses]
    print("\n".join(misses) or "Every figure meets its aim.")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
