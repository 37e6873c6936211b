"""Whisper: its tokenizer, its tokens, fine-tuning, an export, and its code for a GPU."""

import json
import random
import re
import unicodedata
from pathlib import Path
from typing import Any

from machine import ROOT, SHARED, run
from parts import Setup
from report import Report

from agreement import (
    ask,
    check_ptxas,
    compile_model,
    download,
    equal_rows,
    evaluate,
    largest_relative_difference,
    test_rows,
    write_rows,
)

TIE, BATCH, PROMPT_TOKENS = 1e-3, 4, 3
EXAMPLE = ROOT / "examples/whisper/an4.yml"
IN_ENGLISH = "--set=model_config.generation_config.language=en"


class Findings:
    def __init__(self, report: Report, model: Path) -> None:
        self.report, self.name = report, model.name

    def note(self, what: str, result: str) -> None:
        self.report.add_row(f"{self.name} beside transformers, in f32:", {"What": what, "Result": result})
        self.report.figures[f"{self.name}: {what}"] = result

    def count(self, what: str, sames: list[bool]) -> None:
        self.note(what, self.report.judge(f"{self.name}: {what}", tally(sames), "all", all(sames)))


def tally(sames: list[bool]) -> str:
    return f"{sum(sames)} of {len(sames)}"


def call(setup: Setup, name: str, **arguments: object) -> Any:
    request = setup.compiler.new_folder() / "request.json"
    request.write_text(json.dumps({"call": name, **arguments}, default=str))
    return ask(setup, "whisper_in_transformers.py", request)


def transcribe(program: Path, *words: object) -> Any:
    return json.loads(run(program, "transcribe", "--json", *words).output)["files"]


def varied_texts(model: Path) -> list[str]:
    """Real sentences, this project's own lines, runs of the vocabulary's words, and characters at random."""
    draw = random.Random(0)
    rows = (SHARED / "librispeech/dev-clean.tsv").read_text().splitlines()
    texts = [row.rpartition("\t")[2].capitalize() for row in rows]
    texts += [line for path in sorted(ROOT.glob("docs/*.md")) for line in path.read_text().splitlines()]
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {
        chr(256 + place): byte for place, byte in enumerate(others)
    }
    vocabulary = json.loads((model / "vocab.json").read_text())
    words = [bytes(map(byte_of.__getitem__, token)).decode(errors="ignore") for token in vocabulary]
    characters = [
        chr(code) for code in range(0x20, 0x20000) if unicodedata.category(chr(code)) not in ("Cn", "Cs")
    ]
    awkward = [*"  ''sSdt09!.\u0085\u00a0\u2028\u3000\u0301\u200d\u00b2", "'re", "'ll", "'ve", "'m"]
    for pieces in (words, characters, awkward, [*awkward * 50, *draw.sample(characters, 500)]):
        texts += ["".join(draw.choices(pieces, k=draw.randint(1, 30))) for _ in range(5000)]
    return [re.sub(r"[\x00-\x20\x7f]+", " ", text).strip(" ") for text in texts if "<|" not in text]


def compare_tokenizer(setup: Setup, findings: Findings, model: Path) -> None:
    texts, file = varied_texts(model), setup.compiler.new_folder() / "texts"
    file.write_text("".join(f"{text}\n" for text in texts))
    output = run(setup.compiler.stapes.with_name("bench_labels"), "plan", model, "--data", file).output
    ours = [line.split("\t") for line in output.split("\n")[:-1]]
    pairs = zip(ours, call(setup, "tokenize", folder=model, texts=texts), strict=True)
    sames = [list(map(int, labels.split()))[PROMPT_TOKENS:-1] == theirs for (labels, _), theirs in pairs]
    findings.count("Texts with the same tokens", sames)
    findings.count(
        "Texts that come back", [back == text for (_, back), text in zip(ours, texts, strict=True)]
    )


def parts_at_a_tie(ours: list[int], theirs: Any) -> bool:
    pairs = enumerate(zip([*ours, -1], [*theirs["tokens"], -1], strict=False))
    step = next((step for step, (left, right) in pairs if left != right), None)
    return step is None or (step < len(theirs["gaps"]) and theirs["gaps"][step] < TIE)


def compare_tokens(setup: Setup, findings: Findings, model: Path, alone: Path) -> None:
    paths = [path for path, _ in test_rows()]
    manifest = write_rows(setup.compiler.new_folder() / "test.tsv", test_rows())
    batched = evaluate(compile_model(setup, model, "--data", manifest, "--batch-size", BATCH), manifest)
    ours = [row["tokens"] for row in batched["utterances"]]
    pairs = list(zip(ours, call(setup, "greedy", folder=model, paths=paths), strict=True))
    findings.note("Rows with the same tokens", tally([mine == other["tokens"] for mine, other in pairs]))
    findings.count(
        "The same, or parting at two logits within 1e-3", [parts_at_a_tie(*pair) for pair in pairs]
    )
    findings.note("Word error rate", f"{batched['wer']:.2%}")
    rows = zip(ours, transcribe(alone, *paths), strict=True)
    findings.count(
        "Rows with the same tokens alone, with --inference", [mine == row["tokens"] for mine, row in rows]
    )


def compare_generation(setup: Setup, findings: Findings, model: Path, alone: Path) -> None:
    paths = [path for path, _ in test_rows()]
    for options, theirs in (
        (["--timestamps"], {"return_timestamps": True}),
        (["--beam=5"], {"num_beams": 5}),
        (["--language=fr", "--task=translate"], {"language": "fr", "task": "translate"}),
    ):
        results = call(
            setup, "generate", folder=model, cases=[{"path": path, **theirs} for path in paths[-4:]]
        )
        pairs = zip(transcribe(alone, *options, *paths[-4:]), results, strict=True)
        findings.count(
            f"The same tokens with {' '.join(options)}",
            [mine["tokens"] == other["tokens"] for mine, other in pairs],
        )
    long = setup.compiler.new_folder() / "long.wav"
    call(setup, "join", paths=[*paths[-2:], *paths[:10], *paths[-2:], *paths[40:52], paths[-1]], out=long)
    ours = transcribe(alone, long)[0]
    own, whole = call(
        setup, "generate", folder=model, cases=[{"path": long, "own_windows": flag} for flag in (True, False)]
    )
    what = f"{ours['seconds']:.0f} s of audio"
    findings.count(
        f"{what}, each window with its own features: the same tokens", [ours["tokens"] == own["tokens"]]
    )
    texts = {segment["text"] for segment in ours["segments"]}
    findings.note(
        f"{what}, with the features of the whole: segments with the same text",
        tally([segment["text"] in texts for segment in whole["segments"]]),
    )


def compare_steps(setup: Setup, findings: Findings, model: Path) -> None:
    folder, rows, rate, decay = setup.compiler.new_folder(), equal_rows(2, 3), 1e-5, 0.01
    manifest = write_rows(folder / "rows.tsv", rows)
    optimizer = {"class_name": "AdamW", "config": {"learning_rate": rate, "weight_decay": decay}}
    options = [IN_ENGLISH, f"--set=learning_config.optimizer_config={json.dumps(optimizer)}"]
    program = compile_model(setup, model, *options, "--data", manifest, "--batch-size", len(rows))
    run(program, "train", "--data", manifest, "--out", folder, "--steps=5")
    ours = [json.loads(line)["loss"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    theirs = call(setup, "train", folder=model, rows=rows, steps=5, rate=rate, decay=decay)
    what = "Largest relative difference of five AdamW steps' losses"
    findings.note(
        what, findings.report.at_most(what, largest_relative_difference(ours, theirs), 1e-3, "{:.1e}")
    )
    findings.note("First and last loss", f"{ours[0]:.3f} and {ours[-1]:.3f}")


def fine_tune(setup: Setup, findings: Findings, model: Path) -> None:
    train, dev, folder = SHARED / "an4/train.tsv", SHARED / "an4/dev.tsv", setup.compiler.new_folder()
    program = compile_model(setup, EXAMPLE, f"--var=model={model}", "--data", train, "--data", dev)
    minutes = run(program, "train", "--data", train, "--out", folder).seconds / 60
    weights, exported = folder / "last.safetensors", folder / "exported"
    before, after = evaluate(program, dev), evaluate(program, dev, "--weights", weights)
    findings.note(
        "Minutes of fine-tuning on AN4", findings.report.at_most("fine-tuning", minutes, 20, "{:.1f}")
    )
    halved = findings.report.at_most("the tuned error rate", after["wer"], before["wer"] / 2, "{:.2%}")
    findings.note("Word error rate on its dev set, before and after", f"{before['wer']:.2%} and {halved}")
    run(setup.compiler.stapes, "export", EXAMPLE, f"--var=model={model}", weights, "-o", exported)
    paths = [dev.parent / row["path"] for row in after["utterances"]]
    pairs = zip(after["utterances"], call(setup, "greedy", folder=exported, paths=paths), strict=True)
    findings.count(
        "Rows with the same text from the export", [mine["text"] == other["text"] for mine, other in pairs]
    )


def measure(setup: Setup, report: Report) -> None:
    tiny, base = download(setup, "openai/whisper-tiny"), download(setup, "openai/whisper-base")
    for model in (tiny, base):
        alone = compile_model(setup, model, "--inference")
        for compare in (compare_tokens, compare_generation):
            compare(setup, Findings(report, model), model, alone)
    for measure_tiny in (compare_tokenizer, compare_steps, fine_tune):
        measure_tiny(setup, Findings(report, tiny), tiny)
    check_ptxas(setup, base, "--buckets=30x448")
    Findings(report, base).note("ptxas accepts its code for sm_80", "yes")
