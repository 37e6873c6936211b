"""Word error rates on AN4's dev set: of each search, and with its utterances joined into one recording."""

import ctypes
import itertools
import json
import wave
from array import array
from dataclasses import dataclass
from pathlib import Path

from machine import ROOT, SHARED, BenchmarkError, run
from ngrams import estimate_arpa
from peers import CACHE
from report import Report

from parts import Setup

TRAIN, DEV = SHARED / "an4/train.tsv", SHARED / "an4/dev.tsv"
RATE = 16000
BEAM = 16
WEIGHTS = list(itertools.product((0.25, 0.5, 0.75, 1), (0, 1, 2, 3)))  # Of alpha and beta.
BAR_POINTS = 3


@dataclass(frozen=True)
class Row:
    audio: Path
    text: str

    @property
    def speaker(self) -> str:
        return self.audio.name.split("-")[1]


def read_rows(manifest: Path) -> list[Row]:
    lines = (line.split("\t") for line in manifest.read_text().splitlines()[1:])
    return [Row(manifest.parent / path, text) for path, _, text in lines]


def word_errors(said: str, heard: str) -> int:
    costs = list(range(len(heard.split()) + 1))
    for word in said.split():
        above, costs = costs, [costs[0] + 1]
        for place, other in enumerate(heard.split()):
            costs.append(min(above[place] + (word != other), above[place + 1] + 1, costs[place] + 1))
    return costs[-1]


def errors_of_each(rows: list[Row], output: str) -> list[int]:
    return [word_errors(row.text, line) for row, line in zip(rows, output.splitlines(), strict=True)]


def train_model(stapes: Path, folder: Path) -> list[object]:
    """Gives the compiler's arguments for it. The run is kept, as it takes minutes."""
    vocabulary, weights = CACHE / "an4/an4.model", CACHE / "an4/run/average.safetensors"
    config = [ROOT / "examples/an4.yml", f"--set=decoder_config.vocabulary={vocabulary}"]
    if not vocabulary.exists():
        vocabulary.parent.mkdir(parents=True, exist_ok=True)
        run(stapes, "vocab", "--data", TRAIN, "--type=bpe", "--vocab-size=220", "-o", vocabulary)
    if not weights.exists():
        run(stapes, "compile", *config, "--data", TRAIN, "--data", DEV, "-o", folder / "trainer")
        run(folder / "trainer", "train", "--data", TRAIN, "--out", weights.parent)
    return [*config, "--inference", "--weights", weights]


def held_out_errors(rows: list[Row], errors: dict[tuple[float, int], list[int]]) -> int:
    """Each speaker is scored with the alpha and beta that are best on the other speakers."""

    def count(weights: tuple[float, int], speaker: str, is_own: bool) -> int:
        pairs = zip(rows, errors[weights], strict=True)
        return sum(wrong for row, wrong in pairs if (row.speaker == speaker) == is_own)

    def own_errors(speaker: str) -> int:
        return count(min(errors, key=lambda weights: count(weights, speaker, False)), speaker, True)

    return sum(own_errors(speaker) for speaker in {row.speaker for row in rows})


def compare_searches(program: Path, rows: list[Row], report: Report) -> None:
    def errors_with(*options: str) -> list[int]:
        return errors_of_each(rows, run(program, "transcribe", *options, *(row.audio for row in rows)).output)

    def errors_at(alpha: float, beta: float) -> list[int]:
        return errors_with(f"--beam={BEAM}", f"--alpha={alpha}", f"--beta={beta}")

    grid = {weights: errors_at(*weights) for weights in WEIGHTS}
    alpha, beta = min(grid, key=lambda weights: sum(grid[weights]))
    words = sum(len(row.text.split()) for row in rows)
    for search, errors in {
        "Greedy": sum(errors_with("--beam=1")),
        f"Beam of {BEAM}": sum(errors_at(0, 0)),
        "With trigrams, at the default weights": sum(errors_with(f"--beam={BEAM}")),
        "At the weights that are best on the other speakers": held_out_errors(rows, grid),
        f"At those best on all: alpha {alpha}, beta {beta}": sum(grid[alpha, beta]),
    }.items():
        report.figures[search] = errors / words
        row = {"Search": search, "Errors": str(errors), "WER": f"{errors / words:.1%}"}
        report.add_row(f"AN4's dev set, of {words} words:", row)


def read_samples(path: Path) -> "array[int]":
    sndfile = ctypes.CDLL("libsndfile.so.1")
    sndfile.sf_open.restype = ctypes.c_void_p
    info = (ctypes.c_int64 * 4)()  # SF_INFO starts with the length.
    file = ctypes.c_void_p(sndfile.sf_open(bytes(path), 0x10, info))
    if not file:
        raise BenchmarkError(f"cannot read {path}")
    samples = (ctypes.c_int16 * info[0])()
    sndfile.sf_read_short(file, samples, ctypes.c_int64(info[0]))
    sndfile.sf_close(file)
    return array("h", bytes(samples))


def trimmed(samples: "array[int]") -> "array[int]":
    """From 50 ms before the first sample that reaches a tenth of the peak, to 100 ms after the last."""
    bar = max(map(abs, samples)) / 10
    loud = [place for place, sample in enumerate(samples) if abs(sample) >= bar]
    return samples[max(0, loud[0] - RATE // 20) : loud[-1] + RATE // 10]


def background(samples: "array[int]", seconds: int) -> "array[int]":
    """The quietest tenth of a second, forwards and backwards by turns."""
    tenths = (
        samples[start : start + RATE // 10] for start in range(0, len(samples) - RATE // 10, RATE // 10)
    )
    quietest = min(tenths, key=lambda tenth: max(tenth) - min(tenth))
    return (quietest + quietest[::-1]) * (5 * seconds)


def write_wave(path: Path, parts: "list[array[int]]") -> Path:
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, RATE, 0, "NONE", ""))
        audio.writeframes(b"".join(part.tobytes() for part in parts))
    return path


def compare_joined(programs: list[Path], rows: list[Row], folder: Path, report: Report) -> None:
    recorded = [read_samples(row.audio) for row in rows]
    bare = [trimmed(part) for part in recorded]
    said = " ".join(row.text for row in rows)
    percent = 100 / len(said.split())
    cases = {
        "As recorded": (recorded, recorded),
        "With 4 s of background": (recorded, [part + background(part, 4) for part in recorded]),
        "With 4 s of zeros": (recorded, [part + array("h", [0]) * (4 * RATE) for part in recorded]),
        "Trimmed": (bare, bare),
        "Trimmed, with 1 s of zeros": (bare, [part + array("h", [0]) * RATE for part in bare]),
    }
    for audio, (parts, joined_parts) in cases.items():
        files = [write_wave(folder / f"{index}.wav", [part]) for index, part in enumerate(parts)]
        whole = write_wave(folder / "joined.wav", joined_parts)
        for program in programs:
            window = json.loads(run(program, "info", "--json").output)["buckets"][-1]["seconds"]
            apart = percent * sum(errors_of_each(rows, run(program, "transcribe", *files).output))
            joined = percent * word_errors(said, run(program, "transcribe", whole).output)
            case = f"{audio}, in windows of {window:.0f} s"
            report.figures[case] = {"apart": apart / 100, "joined": joined / 100}
            # The other cases have no bar: they show what long pauses and overlapping windows cost.
            more = (
                f"{joined - apart:.1f}"
                if joined_parts is not recorded
                else report.at_most(
                    f"what joining adds, {case.lower()},", joined - apart, BAR_POINTS, "{:.1f}"
                )
            )
            row = {"Audio": case, "Apart": f"{apart:.1f}", "Joined": f"{joined:.1f}", "Points more": more}
            report.add_row("Its utterances joined into one recording, greedily, as WER in percent:", row)


def measure(setup: Setup, report: Report) -> None:
    stapes, folder = setup.compiler.stapes, setup.compiler.new_folder()
    model = train_model(stapes, folder)
    arpa, fitted, roomy = folder / "train.arpa", folder / "fitted", folder / "roomy"
    arpa.write_text(estimate_arpa((row.text for row in read_rows(TRAIN)), 3))
    language = f"--set=decoder_config.lm_config.model_path={arpa}"
    run(stapes, "compile", *model, language, "--data", TRAIN, "--data", DEV, "--buckets=2", "-o", fitted)
    run(stapes, "compile", *model, "--buckets=4s,8s,30s", "-o", roomy)
    rows = read_rows(DEV)
    compare_searches(fitted, rows, report)
    compare_joined([fitted, roomy], rows, folder, report)
