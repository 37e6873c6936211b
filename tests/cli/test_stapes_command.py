"""The `stapes` command, as its users run it."""

import json
import os
import re
import shutil
import subprocess
import wave
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()
BUCKET = ("--buckets", "0.2x3")
BAD_BUCKETS = "0 -1 257 4x x3 0x30 4x0 4x3, 4x3x2 1.2.3x4 nanx3 4x1.5"
Result = subprocess.CompletedProcess[str]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test runs beside copies of the tiny configs: 1000 Hz, 8 samples a frame."""
    shutil.copytree(ROOT / "tests/models/configs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def stapes(*words: object, status: int = 0, given: str | None = None) -> Result:
    command = [str(word) for word in (STAPES, *words)]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert status == 0 or done.stdout == ""
    return done


def plan(*words: object) -> Any:
    return json.loads(stapes("plan", *words, "--json").stdout)


def buckets_of(report: Any) -> list[tuple[float, int]]:
    return [(bucket["seconds"], bucket["tokens"]) for bucket in report["buckets"]]


def write_manifest(name: str, rows: list[tuple[float, str]]) -> str:
    """Its audio files do not exist, so the lengths are the DURATION column's."""
    lines = [f"{at}.wav\t{seconds}\t{text}\n" for at, (seconds, text) in enumerate(rows)]
    Path(name).write_text("PATH\tDURATION\tTRANSCRIPT\n" + "".join(lines))
    return name


def with_data(**paths: str) -> str:
    sets = {f"{name}_dataset_config": {"data_paths": [path]} for name, path in paths.items()}
    text = Path("rnnt.yml").read_text() + f"data_config: {json.dumps(sets)}\n"
    Path("data.yml").write_text(text)
    return "data.yml"


def test_help_and_version() -> None:
    assert re.fullmatch(r"stapes \d+\.\d+\.\d+\n", stapes("--version").stdout)
    assert "compile" in stapes("--help").stdout
    assert "usage:" in stapes(status=2).stderr
    assert "--emit" in stapes("compile", "--help").stdout
    assert "--emit" not in stapes("plan", "rnnt.yml", "-h").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compiel rnnt.yml", "did you mean compile?"),
        ("compile rnnt.yml", "compile needs CONFIG -o PROGRAM"),
        ("compile rnnt.yml -o", "--output needs a value"),
        ("compile rnnt.yml --emit ir --json", "--json describes a program"),
        ("compile rnnt.yml --emit model --buckets 2", "--buckets has no bearing"),
        ("compile rnnt.yml --emit ir --entry train", "--entry needs --emit stablehlo"),
        ("compile rnnt.yml --emit stablehlo --arch sm_80", "--arch has no bearing"),
        ("compile rnnt.yml --emit stablehlo --precision tf32", "the precisions f32 and bf16"),
        ("compile rnnt.yml --emit stablehlo --inference --weights w --streaming", "to drive the stream"),
        ("compile rnnt.yml --emit exe", "--emit takes program, "),
        ("plan", "plan needs CONFIG"),
        ("check rnnt.yml", "check needs --lock FILE"),
        ("plan rnnt.yml other.yml", "has no use for 'other.yml'"),
        ("plan rnnt.yml --bukets=2", "no option --bukets; did you mean --buckets?"),
        ("plan rnnt.yml -o out", "plan has no option -o"),
        ("plan rnnt.yml -x", "plan has no option -x"),
        ("plan rnnt.yml --json=yes", "--json takes no value"),
        ("plan rnnt.yml --data --json", "--data needs a value"),
        ("plan rnnt.yml --buckets 2 --buckets 3", "--buckets is given twice"),
        ("plan rnnt.yml --batch-size 0", "--batch-size takes a whole number"),
        ("plan rnnt.yml --batch-size 99999999999999999999", "--batch-size takes"),
        ("plan rnnt.yml --var repodir", "--var takes NAME=VALUE"),
        ("plan rnnt.yml --set =1", "--set takes KEY.PATH=VALUE"),
        ("plan rnnt.yml --arch z80", "--arch takes native, "),
        ("plan rnnt.yml --precision tf32", "tf32 needs --target cuda"),
        ("plan rnnt.yml --arch sm_61 --precision bf16", "needs sm_80 or later, not sm_61"),
        ("plan rnnt.yml --target cpu --arch sm_80", "sm_80 does not go with --target cpu"),
        ("plan rnnt.yml --arch sm_80,native", "native does not go with --target cuda"),
        ("plan rnnt.yml --arch x86-64,aarch64", "one --arch"),
        ("compile rnnt.yml --emit ptx", "ptx needs --target cuda"),
        ("compile rnnt.yml -o out --inference", "--inference needs --weights"),
        ("compile rnnt.yml -o out --emit library", "--emit library needs --weights"),
        ("compile rnnt.yml -o out --weights w", "--weights needs --inference"),
        ("compile rnnt.yml -o out --streaming", "--streaming needs --inference"),
        ("compile rnnt.yml -o out --name speech", "--name is for --emit library"),
        ("compile rnnt.yml -o 4 --emit library --weights w", "give --name"),
        ("compile rnnt.yml -o out --emit library --weights w --name a/b", "--name takes a letter"),
        ("plan rnnt.yml --inference --weights w --memory 1G", "does not go with --inference"),
        ("plan rnnt.yml --buckets 4s", "needs its tokens"),
        ("plan rnnt.yml --target tpu", "--target takes cpu or cuda"),
        ("import rnnt.yml -o out", "import needs CONFIG WEIGHTS"),
        ("import rnnt.yml w.h5 -o out --buckets 2", "import has no option --buckets"),
        ("opt a.ir --passes simplify,tidy", "not 'tidy'"),
        ("opt a.ir --size n", "--size takes NAME=N"),
        ("opt a.ir --size n=1 --size n=2", "--size gives n twice"),
    ]
    + [
        (f"plan rnnt.yml --buckets={value}", f"as in 4x30,8x60, not '{value}'")
        for value in BAD_BUCKETS.split()
    ],
)
def test_misuse_exits_with_2(words: str, message: str) -> None:
    assert message in stapes(*words.split(), status=2).stderr


def test_a_folder_is_no_weights_for_tensorflowasrs_models() -> None:
    assert "for this one, name a file" in stapes("import", "rnnt.yml", ".", "-o", "out", status=1).stderr


def test_another_processor_family_is_planned_but_not_linked() -> None:
    is_arm = plan("rnnt.yml", *BUCKET)["architecture"] == "aarch64"
    other = "x86-64-v3" if is_arm else "aarch64"
    options = ("rnnt.yml", *BUCKET, "--arch", other)
    assert plan(*options)["architecture"] == other
    assert f'triple = "{other[:3]}' in stapes("compile", *options, "--emit=llvm").stdout
    message = stapes("compile", *options, "-o", "new/out", status=1).stderr
    assert f"a program for {other} cannot be linked here" in message
    assert not Path("new").exists()


def test_plan_reports_named_buckets_in_order() -> None:
    report = plan("rnnt.yml", "--buckets=0.4x6,0.2x5,0.2x3", "--batch-size", 3)
    assert buckets_of(report) == [(0.2, 3), (0.2, 5), (0.4, 6)]
    assert [bucket["batch"] for bucket in report["buckets"]] == [3, 3, 3]
    assert 0 < report["buckets"][0]["flops"] < report["buckets"][2]["flops"]
    assert report["padding"] is None
    encoder = (12 + 4 + 1) * 16 + (5 + 4 + 1) * 16 + 2 * (8 + 25)
    prediction, joint = 15 + (3 + 4 + 1) * 16 + 8, 36 + 30 + 35
    assert report["parameters"] == encoder + prediction + joint
    assert report["peak_bytes"] > 3 * 4 * report["parameters"]


def test_plan_takes_overrides_and_defaults() -> None:
    options = ("--target=cpu", "--precision=f32", "--arch=x86-64")
    report = plan("rnnt.yml", *BUCKET, *options, "--set=learning_config.batch_size=5")
    assert report["buckets"][0]["batch"] == 5
    assert report["architecture"] == "x86-64"
    assert "parameters" in stapes("plan", *BUCKET, "--", "rnnt.yml").stdout


def test_plan_chooses_the_edges_that_waste_least() -> None:
    short = write_manifest("short.tsv", [(0.08, "ab"), (0.09, "a"), (0.16, "abc")])
    long = write_manifest("long.tsv", [(0.8, "abc " * 5), (0.72, "c")])
    report = plan("rnnt.yml", "--data", short, "--data", long, "--buckets", 2)
    assert buckets_of(report) == [(0.16, 4), (0.8, 21)]
    assert report["padding"] == pytest.approx(1 - (10 + 12 + 20 + 100 + 90) / 260)


def test_plan_makes_eight_buckets_unless_there_are_fewer_lengths() -> None:
    many = write_manifest("many.tsv", [(0.08 * n, "a") for n in range(1, 12)])
    assert len(plan("rnnt.yml", "--data", many)["buckets"]) == 8
    few = write_manifest("few.tsv", [(0.08, "a"), (0.079, "b")])
    done = stapes("plan", "rnnt.yml", "--data", few, "--buckets", 3)
    assert "fill only 1 of the 3 buckets" in done.stderr


def test_plan_reads_the_configs_data_sets() -> None:
    write_manifest("train.tsv", [(0.08, "a")])
    write_manifest("dev.tsv", [(0.24, "abc")])
    config = with_data(train="train.tsv", eval="dev.tsv")
    assert buckets_of(plan(config)) == [(0.08, 2), (0.24, 4)]
    assert buckets_of(plan(config, "--data", "train.tsv")) == [(0.08, 2)]
    done = stapes("plan", config, *BUCKET)
    assert "no bucket holds 1 of the data's 2 rows; a bucket of 0.24x3" in done.stderr
    Path("dev.tsv").unlink()
    assert "'dev.tsv' does not exist" in stapes("plan", config).stderr


def test_data_is_needed_only_to_choose_buckets() -> None:
    assert "no data to choose buckets" in stapes("plan", "rnnt.yml", status=1).stderr
    config = with_data(train="{{ datadir }}/train.tsv")
    message = stapes("plan", config, status=1).stderr
    assert re.match(r"data.yml:\d+: error: .* needs --var datadir=", message)
    message = stapes("plan", config, "--var", "datadir=absent", status=1).stderr
    assert "absent/train.tsv' does not exist" in message
    assert plan(config, *BUCKET)["padding"] is None
    assert "none.tsv" in stapes("plan", config, "--data=none.tsv", status=1).stderr


@pytest.mark.parametrize(
    ("buckets", "message"),
    [
        ("0.0001x3", "too short to give an encoder frame"),
        ("99999999999999x3", "may last at most"),
        ("0.2x3,0.20x3", "names 0.2x3 twice"),
    ],
)
def test_impossible_buckets(buckets: str, message: str) -> None:
    assert message in stapes("plan", "rnnt.yml", "--buckets", buckets, status=1).stderr


def test_the_vocabulary_must_load_and_fit() -> None:
    size = "--set=model_config.config.vocab_size="
    message = stapes("plan", "rnnt.yml", *BUCKET, size + "4", status=1).stderr
    assert "vocab_size is 4, but 'tiny.vocab' has 5 tokens" in message
    assert "stand for no text" in stapes("plan", "rnnt.yml", *BUCKET, size + "6").stderr
    Path("tiny.vocab").unlink()
    message = stapes("plan", "rnnt.yml", *BUCKET, status=1).stderr
    assert re.search(r"common.yml:4: error: cannot read the vocabulary", message)


@pytest.mark.parametrize("output", ["rnnt.yml", "./tiny.vocab", "rows.tsv"])
def test_an_input_is_never_overwritten(output: str) -> None:
    rows = write_manifest("rows.tsv", [(0.1, "a")])
    before = Path(output).read_bytes()
    done = stapes("compile", "rnnt.yml", "--data", rows, "-o", output, status=1)
    assert "would overwrite an input" in done.stderr
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize("output", [".", "new/", "tiny.vocab/program"])
def test_an_output_that_cannot_be_written(output: str) -> None:
    done = stapes("compile", "rnnt.yml", *BUCKET, "-o", output, status=1)
    assert "cannot be written" in done.stderr


@pytest.mark.parametrize("config", ["rnnt.yml", "conformer.yml", "deepspeech2.yml"])
def test_emitted_ir_parses_back(config: str) -> None:
    model = stapes("compile", config, "--emit", "model").stdout
    stapes("compile", config, *BUCKET, "--emit", "ir", "-o", "out/static.ir")
    static = Path("out/static.ir").read_text()
    assert "= variable" in model
    assert "samples padded" in model
    assert "= variable" not in static
    assert "padded" not in static
    assert stapes("opt", "-", given=model).stdout == model
    assert stapes("opt", "out/static.ir").stdout == static


@pytest.mark.parametrize(("kind", "word"), [("schedule", "evaluate"), ("mlir", "func"), ("llvm", "define")])
def test_later_stages_are_emitted(kind: str, word: str) -> None:
    assert word in stapes("compile", "rnnt.yml", *BUCKET, "--emit", kind).stdout


SUM_IR = """entry "main" {
  %x = parameter : f32[n]
  %unused = exp %x : f32[n]
  %total = reduce_sum %x, axes=[0] : f32[]
  output %total, name="total"
}
"""


def test_opt_runs_the_named_passes() -> None:
    Path("sum.ir").write_text(SUM_IR)
    assert "exp" in stapes("opt", "sum.ir").stdout
    text = stapes("opt", "sum.ir", "--passes=simplify,resolve_buckets", "--size=n=7")
    assert "f32[7]" in text.stdout
    assert "exp" not in text.stdout


def test_opt_names_what_is_wrong() -> None:
    Path("sum.ir").write_text(SUM_IR)
    Path("bad.ir").write_text(SUM_IR.replace("exp %x", "exp %y"))
    resolve = ("opt", "sum.ir", "--passes=resolve_buckets")
    assert stapes("opt", "bad.ir", status=1).stderr.startswith("bad.ir:3: error:")
    assert "none.ir" in stapes("opt", "none.ir", status=1).stderr
    assert "the pass resolve_buckets failed" in stapes(*resolve, status=1).stderr
    assert "no size named 'm'" in stapes(*resolve, "--size=m=7", status=1).stderr
    assert "needs the pass" in stapes("opt", "sum.ir", "--size=n=7", status=1).stderr


def random_weights(config: str) -> dict[str, np.ndarray]:
    ir = stapes("compile", config, *BUCKET, "--emit=ir").stdout
    slots = re.findall(r'^slot "(.*)" (?:weight|statistic) : f32(\[.*\])', ir, re.MULTILINE)
    random = np.random.default_rng(0)
    return {name: random.random(json.loads(shape), np.float32) for name, shape in slots}


def write_keras_file(weights: dict[str, np.ndarray]) -> str:
    with h5py.File("model.weights.h5", "w") as file:
        for name, values in weights.items():
            file[name] = values
    return "model.weights.h5"


def test_import_keeps_every_value_but_the_optimizers() -> None:
    weights = random_weights("conformer.yml")
    source = write_keras_file(weights | {"optimizer/vars/0": np.zeros(3)})
    done = stapes("import", "conformer.yml", source, "-o", "w.safetensors", "--json")
    assert "optimizer's state is left out" in done.stderr
    assert json.loads(done.stdout)["tensors"] == len(weights)
    np.testing.assert_equal(load_file("w.safetensors"), weights)


def test_import_names_each_mismatch_and_writes_nothing() -> None:
    weights = random_weights("conformer.yml")
    weights["decoder/vocab/vars/0"] = weights["decoder/vocab/vars/0"].T
    weights["decoder/extra/vars/0"] = weights.pop("decoder/vocab/vars/1")
    source = write_keras_file(weights)
    message = stapes("import", "conformer.yml", source, "-o", "out", status=1).stderr
    assert "'decoder/vocab/vars/0' is [5, 6] in the file, but [6, 5] in" in message
    assert "'decoder/vocab/vars/1' is missing in the file, but [5] in" in message
    assert "'decoder/extra/vars/0' is [5] in the file, but missing in" in message
    message = stapes("import", "rnnt.yml", source, "-o", "out", status=1).stderr
    assert "more datasets do not match" in message
    message = stapes("import", "rnnt.yml", "tiny.vocab", "-o", "out", status=1).stderr
    assert message.startswith("tiny.vocab: error:")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "family", ["rnnt", "conformer", "deepspeech2", "transformer", "contextnet", "jasper"]
)
def test_export_writes_what_keras_and_import_read(family: str) -> None:
    config, weights = f"{family}.yml", random_weights(f"{family}.yml")
    save_file(weights | {"optimizer/accumulated_rows": np.zeros((), np.float32)}, "last.safetensors")
    stapes("export", config, "last.safetensors", "-o", "out.weights.h5")
    with h5py.File("out.weights.h5") as file:
        assert "optimizer" not in file
        np.testing.assert_equal({name: file[name][()] for name in weights}, weights)
    assert "warning" not in stapes("import", config, "out.weights.h5", "-o", "back").stderr
    np.testing.assert_equal(load_file("back"), weights)


def test_export_names_each_mismatch_and_writes_nothing() -> None:
    weights = random_weights("conformer.yml")
    export = ("export", "conformer.yml", "w", "-o", "out.h5")
    save_file(weights | {"decoder/vocab/vars/1": np.zeros(7, np.float32)}, "w")
    message = stapes(*export, status=1).stderr
    assert "'decoder/vocab/vars/1' is [7] in the file, but [5] in" in message
    assert "a name that ends in .weights.h5" in message
    save_file(weights | {"decoder/vocab/vars/1": np.zeros(5, np.float16)}, "w")
    assert "'decoder/vocab/vars/1' is F16 in the file, but F32 in" in stapes(*export, status=1).stderr
    assert not list(Path().glob("out*"))


def test_compile_builds_the_program_that_plan_describes() -> None:
    with wave.open("0.wav", "wb") as audio:
        audio.setparams((1, 2, 1000, 0, "NONE", ""))
        audio.writeframes(np.random.default_rng(0).bytes(300))
    options = ("rnnt.yml", "--data", write_manifest("rows.tsv", [(0.15, "ab")]))
    program = "./a 'name' with $(spaces)"
    report = json.loads(stapes("compile", *options, "-o", program, "--json").stdout)
    assert report == plan(*options)
    assert report == json.loads(subprocess.check_output([program, "info", "--json"]))
    train = [program, "train", "--data=rows.tsv", "--out=run", "--steps=2"]
    subprocess.run(train, check=True)
    lines = Path("run/metrics.jsonl").read_text().splitlines()
    first, second = (json.loads(line)["loss"] for line in lines)
    assert 0 < second < first


def test_a_memory_limit_trades_arithmetic_for_memory() -> None:
    shape = ("conformer.yml", "--buckets", "4x3", "--set", "model_config.config.encoder_num_blocks=6")
    free = plan(*shape)
    working = free["peak_bytes"] - free["state_bytes"]
    limited = plan(*shape, "--working-memory", working * 2 // 3)
    assert limited["peak_bytes"] < free["peak_bytes"] - working // 4
    assert limited["buckets"][0]["flops"] > free["buckets"][0]["flops"]
    assert plan(*shape, "--working-memory", "1G") == free
    message = stapes("plan", *shape, "--working-memory", "1K", status=1).stderr
    assert "largest buffers" in message
    assert "encoder/conformer_blocks" in message
    assert "as in 500M" in stapes("plan", *shape, "--working-memory", "5X", status=2).stderr


def test_memory_picks_each_buckets_largest_batch() -> None:
    limit = 30_000_000
    report = plan("conformer.yml", "--buckets", "1x3,3x6", "--memory", "30M")
    assert report["peak_bytes"] <= limit
    # Memory follows the length, since attention stores no scores.
    assert report["buckets"][0]["batch"] == pytest.approx(3 * report["buckets"][1]["batch"], rel=0.05)
    shape = ("conformer.yml", "--buckets", "3x6")
    batch = plan(*shape, "--memory", "30M")["buckets"][0]["batch"]
    peaks = [plan(*shape, "--batch-size", rows)["peak_bytes"] for rows in (batch, batch + 1)]
    assert peaks[0] <= limit < peaks[1]
    manifest = write_manifest("few.tsv", [(0.5, "a")] * 3)
    assert plan("conformer.yml", "--data", manifest, "--memory", "1G")["buckets"][0]["batch"] == 3
    assert "alone take" in stapes("plan", "conformer.yml", *BUCKET, "--memory", "1K", status=1).stderr


def test_memory_recomputes_for_a_batch_that_is_given() -> None:
    deep = ("--set", "model_config.config.encoder_num_blocks=6")
    shape = ("conformer.yml", "--buckets", "4x3", "--batch-size", 2, *deep)
    limit = plan(*shape)["peak_bytes"] * 3 // 4
    report = plan(*shape, "--memory", limit)
    assert report["peak_bytes"] <= limit
    assert report["buckets"][0]["batch"] == 2
