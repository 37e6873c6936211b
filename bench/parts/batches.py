"""Many recordings through a shipped transducer, one at a time and in batches."""

import json
import statistics
import struct
from pathlib import Path

from machine import ROOT, SHARED, run
from peers import CACHE
from programs import example_options
from report import Report, median_and_range

from parts import Setup
from parts.decoding import read_rows
from parts.streaming import write_random_weights

BATCH = 8
AN4_FILES = 48


def digits_model(setup: Setup) -> list[object]:
    """Gives the compiler's arguments for it. The run is kept, as it takes a minute."""
    config, weights = ROOT / "examples/digits.yml", CACHE / "digits/last.safetensors"
    train, trainer = SHARED / "digits/train.tsv", setup.compiler.new_folder() / "trainer"
    if not weights.exists():
        out = trainer.with_name("run")
        run(setup.compiler.stapes, "compile", config, "--data", train, "-o", trainer)
        run(trainer, "train", "--data", train, "--out", out)
        weights.parent.mkdir(parents=True, exist_ok=True)
        weights.write_bytes((out / weights.name).read_bytes())
    return [config, "--weights", weights, "--buckets=0.4s,0.5s,0.65s,0.9s,1.3s"]


def favour_blank(weights: Path) -> None:
    with weights.open("r+b") as file:
        header = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
        file.seek(header["joint_net/ffn_out/vars/1"]["data_offsets"][0], 1)
        file.write(struct.pack("<f", 100))


def random_model(setup: Setup, example: str, is_mute: bool) -> list[object]:
    """Random weights give tokens at nearly every round. A trained model lies between that and none."""
    options, weights = example_options(example), setup.compiler.new_folder() / "weights"
    model = run(setup.compiler.stapes, "compile", *options, "--inference", "--emit=model").output
    write_random_weights(model, weights)
    if is_mute:
        favour_blank(weights)
    return [*options, "--weights", weights, "--buckets=1.5s,2s,3s,4s,5s,7s"]


def compare(setup: Setup, report: Report, name: str, options: list[object], files: list[Path]) -> None:
    single, batched = (
        setup.compiler.compile_cold(
            "program", *options, "--inference", "--json", f"--batch-size={batch}"
        ).path
        for batch in (1, BATCH)
    )

    def transcribe(program: Path, paths: list[Path]) -> tuple[float, dict[str, list[int]], dict[str, float]]:
        outcome = run(program, "transcribe", "--beam=1", "--json", f"--threads={setup.threads}", *paths)
        heard = json.loads(outcome.output)["files"]
        tokens, lengths = ({file["path"]: file[key] for file in heard} for key in ("tokens", "seconds"))
        return outcome.seconds, tokens, lengths

    _, expected, lengths = transcribe(single, files)
    by_length = sorted(files, key=lambda path: lengths[str(path)])
    cases = {"Singly": (single, files), "In batches": (batched, files), "Sorted": (batched, by_length)}
    times: dict[str, list[float]] = {case: [] for case in cases}
    differing: set[str] = set()
    for _ in range(setup.rounds):
        for case, (program, paths) in cases.items():
            seconds, tokens, _ = transcribe(program, paths)
            times[case].append(seconds)
            differing |= {path for path in expected if tokens[path] != expected[path]}
    report.figures[name] = times
    audio, token_count = sum(lengths.values()), sum(map(len, expected.values()))
    row = {"Model": name, "Audio, s": f"{audio:.0f}", "Tokens": str(token_count)}
    for case, rounds in times.items():
        gain = statistics.median(times["Singly"]) / statistics.median(rounds)
        row[case] = median_and_range(rounds) + ("" if case == "Singly" else f", {gain:.2f}x")
    row["Other tokens"] = report.at_most(f"what batches change in {name}", len(differing), 0, "{:d}")
    report.add_row(f"A dev set's files, greedily, singly and in batches of {BATCH}, in seconds:", row)


def measure(setup: Setup, report: Report) -> None:
    digits, an4 = ([row.audio for row in read_rows(SHARED / name / "dev.tsv")] for name in ("digits", "an4"))
    compare(setup, report, "examples/digits.yml", digits_model(setup), digits)
    for example in ("transducer/conformer/small", "transducer/rnnt/small"):
        for is_mute in (False, True):
            name = f"{example}, {'only blanks' if is_mute else 'random'}"
            compare(setup, report, name, random_model(setup, example, is_mute), an4[:AN4_FILES])
