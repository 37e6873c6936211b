"""TensorFlowASR's full-size models as CUDA programs, for the figures and for the pack."""

import argparse
from pathlib import Path

from contenders import MODELS, Workload
from machine import SHARED


def add_workload_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--batch", type=int, default=32, help="default: %(default)s")
    add("--seconds", type=float, default=8, help="of an utterance; default: %(default)s")
    add("--tokens", type=int, default=32, help="of an utterance; default: %(default)s")


def model_options(model: str, workload: Workload, precision: str = "bf16") -> list[str]:
    """What follows `stapes compile` or `stapes plan`."""
    return [
        str(Path(__file__).parent / "upstream.yml.j2"),
        f"--var=repodir={SHARED / 'tfasr/v3'}",
        f"--var=model={MODELS[model]}",
        f"--buckets={workload.seconds:g}x{workload.tokens}",
        f"--batch-size={workload.batch}",
        "--set=learning_config.ga_steps=1",
        "--set=learning_config.callbacks=[]",
        "--target=cuda",
        f"--precision={precision}",
    ]
