"""Tensor2Tensor's speech Transformer: a small one learns digits, and the full-size ones compile."""

from agreement import check_ptxas, compile_model, evaluate
from machine import ROOT, SHARED, run
from report import Report

from parts import Setup

CAPTION = "Tensor2Tensor's speech Transformer:"
TRAIN, DEV = SHARED / "digits/train.tsv", SHARED / "digits/dev.tsv"
ERROR_BAR = 0.05
# Each at its longest.
FULL_SIZE = {"transformer_librispeech.yml": "15.5x350", "transformer_librispeech_tpu.yml": "16.5x350"}


def measure(setup: Setup, report: Report) -> None:
    program = compile_model(setup, ROOT / "examples/digits_transformer.yml", "--data", TRAIN, "--data", DEV)
    out = setup.compiler.new_folder()
    seconds = run(program, "train", "--data", TRAIN, "--out", out).seconds
    errors = evaluate(program, DEV, "--weights", out / "last.safetensors")["wer"]
    report.figures["digits"] = {"error_rate": errors, "training_seconds": seconds}
    verdict = report.at_most("the error rate on digits", errors, ERROR_BAR, "{:.1%}")
    report.add_row(
        CAPTION, {"What": f"Errors on digits, after {seconds:.0f} s of training", "Result": verdict}
    )
    for name, bucket in FULL_SIZE.items():
        compile_model(setup, ROOT / "examples" / name, f"--buckets={bucket}")
        check_ptxas(setup, ROOT / "examples" / name, f"--buckets={bucket}")
        report.add_row(CAPTION, {"What": f"`{name}` compiles for a CPU and for sm_80", "Result": "yes"})
