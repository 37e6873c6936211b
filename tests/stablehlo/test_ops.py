"""XLA runs the export of each op case and random graph, and gives what the interpreter does.

Every case is parsed and verified. XLA compiles the last variant of each op, or with $STAPES_ALL_TARGETS all.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve().parents[1]
RUNS_ALL = "STAPES_ALL_TARGETS" in os.environ


@pytest.fixture(scope="module")
def cases(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("stablehlo")
    command = [BUILD / "tests/write_stablehlo_cases", "*" if RUNS_ALL else "case/*"]
    subprocess.run(command, env={**os.environ, "STAPES_RECORD": str(folder)}, check=True)
    return folder


def load(path: Path) -> Any:
    from export import Export  # Only the process that runs these tests pays for importing jax.

    return Export(path)


def check_run(step: Any, run: Path) -> None:
    inputs, results = {}, {}
    for line in run.read_text().splitlines():
        kind, name, allowed, *elements = line.split()
        (inputs if kind == "input" else results)[name] = np.array(elements, float), float(allowed)
    given = {
        argument["stapes.name"]: inputs[argument["stapes.name"]][0].reshape(shape)
        for argument, (_, shape) in zip(step.arguments, step.types, strict=True)
    }
    # A variable that the step leaves alone keeps its value.
    state = {name: values for name, (values, _) in inputs.items()} | given
    outputs = step(state, given)
    assert results
    for name, (want, allowed) in results.items():
        got, is_real = np.array((state | outputs)[name], float).ravel(), ~np.isnan(want)
        np.testing.assert_allclose(got[is_real], want[is_real], 0, allowed, err_msg=f"{name} in {run}")


def check_case(path: Path) -> None:
    export = load(path)
    runs = sorted(path.parent.glob(f"{path.stem}.[0-9]"))
    assert runs
    for run in runs if RUNS_ALL else runs[-1:]:
        check_run(export.step("main", int(run.suffix[1:])), run)


def test_every_case_is_valid_and_standard(cases: Path) -> None:
    paths = list(cases.rglob("*.mlir"))
    assert len(paths) > 200
    for path in paths:
        assert load(path).functions
        ops = set(re.findall(r'^ *(?:%[%\d, ]+ = )"?([\w.]+)', path.read_text(), re.MULTILINE))
        assert {op.partition(".")[0] for op in ops - {"func.call"}} == {"stablehlo"}
        assert "stablehlo.custom_call" not in ops


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_xla_agrees_with_the_interpreter(cases: Path, precision: str) -> None:
    folders = sorted({path.parent for path in (cases / precision).rglob("*.mlir")})
    assert folders
    for folder in folders:
        paths = sorted(folder.glob("*.mlir"), key=lambda path: (len(path.stem), path.stem))
        for path in paths if RUNS_ALL else paths[-1:]:
            check_case(path)
