"""Trains an exported model with jax: see docs/stablehlo.md.

    python train.py model.mlir --data train.tsv --steps 100 --out trained.safetensors

The data side is kept small: 16-bit mono WAV files at the model's rate, a vocabulary of characters, and
batches in the manifest's order. Each step prints a line like those of a program's metrics.jsonl.
"""

import argparse
import csv
import json
import sys
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from export import Export
from safetensors import safe_open
from safetensors.numpy import save_file

Row = tuple[Any, list[int]]  # Samples and labels.
Batch = tuple[int, list[dict[str, Any]]]  # A bucket's number, and each replica's inputs.


def read_samples(path: Path, rate: int) -> Any:
    with wave.open(str(path)) as audio:
        if audio.getparams()[:3] != (1, 2, rate):
            raise ValueError(f"{path} is not 16-bit mono audio at {rate} Hz")
        return np.frombuffer(audio.readframes(audio.getnframes()), "<i2") / np.float32(32768)


def read_rows(manifest: Path, facts: dict[str, Any]) -> list[Row]:
    if facts["tokenizer"] != "characters":
        raise ValueError(f"this example splits text into characters, and the model has {facts['tokenizer']}")
    labels = {spelling: label for label, spelling in enumerate(facts["spellings"])}
    rows = []
    with manifest.open(encoding="utf-8-sig", newline="") as file:
        lines = csv.DictReader(file, delimiter="\t", restval="")
        if not {"PATH", "TRANSCRIPT"} <= set(lines.fieldnames or ()):
            raise ValueError(f"{manifest}:1: the header must name PATH and TRANSCRIPT")
        for line in lines:
            text = " ".join(line["TRANSCRIPT"].lower().split())
            if unknown := sorted(set(text) - labels.keys()):
                raise ValueError(f"{manifest}:{lines.line_num}: the vocabulary lacks {unknown}")
            samples = read_samples(manifest.parent / line["PATH"], facts["sample_rate"])
            rows.append((samples, [labels[character] for character in text]))
    if not rows:
        raise ValueError(f"{manifest} has no rows")
    return rows


def pad_rows(rows: list[Row], bucket: dict[str, int]) -> dict[str, Any]:
    """What the padding and the rows past `row_count` hold changes no result."""
    audio = np.zeros((bucket["batch"], bucket["samples"]), np.float32)
    labels = np.zeros((bucket["batch"], bucket["tokens"]), np.int32)
    counts = np.zeros((2, bucket["batch"]), np.int32)
    for index, (samples, tokens) in enumerate(rows):
        audio[index, : len(samples)], labels[index, : len(tokens)] = samples, tokens
        counts[:, index] = len(samples), len(tokens)
    counted = {"sample_counts": counts[0], "label_counts": counts[1], "row_count": len(rows)}
    return {"audio": audio, "labels": labels, **counted}


def deal_rows(rows: list[Row], bucket: dict[str, int], replicas: int) -> list[dict[str, Any]]:
    firsts = range(0, replicas * bucket["batch"], bucket["batch"])
    return [
        pad_rows(rows[first : first + bucket["batch"]], bucket) | {"first_row": first} for first in firsts
    ]


def make_batches(rows: list[Row], export: Export) -> list[Batch]:
    """A row goes to the first bucket that holds it."""
    buckets, replicas = export.facts["buckets"], len(export.devices)
    members: list[list[Row]] = [[] for _ in buckets]
    for number, (samples, tokens) in enumerate(rows, 1):
        fits = [len(samples) <= bucket["samples"] and len(tokens) <= bucket["tokens"] for bucket in buckets]
        if True not in fits:
            raise ValueError(f"no bucket holds row {number}: {len(samples)} samples, {len(tokens)} tokens")
        members[fits.index(True)].append((samples, tokens))
    return [
        (index, deal_rows(members[index][start : start + replicas * bucket["batch"]], bucket, replicas))
        for index, bucket in enumerate(buckets)
        for start in range(0, len(members[index]), replicas * bucket["batch"])
    ]


def load_checkpoint(path: Path, state: dict[str, Any]) -> int:
    """Gives the steps that are done. A file without the optimizer's state starts a new run."""
    with safe_open(path, "numpy") as file:
        saved, metadata = set(file.keys()), file.metadata() or {}
        missing = state.keys() - saved
        if lacking := sorted(name for name in missing if not name.startswith("optimizer/")):
            raise ValueError(f"{path} lacks {lacking[0]}")
        state.update({name: file.get_tensor(name) for name in state.keys() & saved})
    return 0 if missing else int(metadata.get("step", 0))


def save_checkpoint(path: Path, state: dict[str, Any], steps: int) -> None:
    unfinished = path.with_name(path.name + ".part")
    save_file({name: np.asarray(value) for name, value in state.items()}, unfinished, {"step": str(steps)})
    unfinished.replace(path)


def train(
    export: Export, state: dict[str, Any], batches: list[Batch], seed: int, steps: range
) -> Iterator[dict[str, float]]:
    per_step = export.facts["accumulation_steps"]
    for step in steps:
        for micro_batch in range(per_step):
            bucket, batch = batches[(step * per_step + micro_batch) % len(batches)]
            position = {"seed": seed, "step": step, "micro_batch": micro_batch}
            outputs = export.step("train", bucket)(state, *(own | position for own in batch))
        if per_step > 1:
            outputs = export.step("update")(state, *[position] * len(batch))
        metrics = {name: float(value) for name, value in outputs.items()}
        yield {"step": step + 1, "total_loss": metrics["loss"] + metrics.pop("regularization"), **metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("export", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="a manifest")
    parser.add_argument("--steps", type=int, required=True, help="how far to train in all")
    parser.add_argument("--out", type=Path, required=True, help="the safetensors file to write")
    parser.add_argument("--weights", type=Path, help="weights to start from, or a checkpoint to go on from")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.suffix != ".safetensors" or arguments.out.is_dir():
        parser.error("--out must name a .safetensors file")

    export = Export(arguments.export)
    batches = make_batches(read_rows(arguments.data, export.facts), export)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    state: dict[str, Any] = {}
    export.step("init")(state, *[{"seed": arguments.seed}] * len(export.devices))
    done = load_checkpoint(arguments.weights, state) if arguments.weights else 0
    for metrics in train(export, state, batches, arguments.seed, range(done, arguments.steps)):
        print(json.dumps(metrics), flush=True)
    save_checkpoint(arguments.out, state, max(done, arguments.steps))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, wave.Error) as error:
        sys.exit(f"error: {error}")
