"""`stapes check`: our own locks, what it catches and what it lets pass, and its reports.

They share one file, and so one process, because the kernels of a fingerprint are compiled once.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()
LOCKS = ROOT / "tests/locks"
ARCHITECTURES = ("x86-64-v3", "sm_80")
OUR_CONFIGS = sorted([*ROOT.glob("examples/*.yml"), *LOCKS.glob("*.yml")])
CONFIG, LOCK = "deepspeech2.yml", Path("model.lock")
DENSE = "encoder.fc_module.fc_block"
RECURRENT = "encoder.rnn_module.rnn_block_1"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(LOCKS, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.lock"))
    monkeypatch.chdir(tmp_path)


def check(*words: object, status: int = 0, config: object = CONFIG, lock: object = LOCK, **how: Any) -> str:
    """Gives all that it prints."""
    command = [str(word) for word in (STAPES, "check", config, "--lock", lock, *words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **how)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def write_lock(*words: object, config: str = CONFIG) -> str:
    check("--update", "--buckets=1x6,4x24", *words, config=config)
    return LOCK.read_text()


def findings(*words: object, status: int = 1, config: str = CONFIG, kind: str = "regression") -> list[Any]:
    report = json.loads(check("--json", *words, status=status, config=config))
    assert report["status"] == ("failed" if status else "passed")
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def subjects(found: list[Any], topic: str, quantity: str | None = None) -> set[str]:
    return {one["subject"] for one in found if one["topic"] == topic and quantity in (None, one["quantity"])}


def edit_config(old: str, new: str, config: str = CONFIG) -> None:
    text = Path(config).read_text()
    assert old in text
    Path(config).write_text(text.replace(old, new))


def setting(key: str, value: object) -> str:
    return f"--set=model_config.config.{key}={value}"


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("config", OUR_CONFIGS, ids=lambda config: config.stem)
def test_our_own_locks_hold(config: Path, arch: str) -> None:
    """If a change is meant, scripts/update-locks accepts it."""
    assert f"({arch}): passed\n" in check(config=config, lock=LOCKS / f"{config.stem}.{arch}.lock")


# ---- What it catches


def test_a_wider_layer_fails() -> None:
    write_lock()
    edit_config("fc_units: 64", "fc_units: 128")
    found = findings()
    assert subjects(found, "variables") == {DENSE, "decoder.vocab"}
    assert subjects(found, "layers", "flops") == {DENSE, "decoder.vocab"}
    assert subjects(found, "numbers") == {DENSE, "step"}
    text = check(status=1)
    assert f"\n  {DENSE}: variables fc 64x64 64 -> fc 64x128 128\n" in text
    assert re.search(rf"\n  {DENSE}: flops \S+ MFLOP -> \S+ MFLOP \(\+100%\).* in bucket ", text)
    assert len(text.splitlines()) <= 16


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_disabled_fusion_fails(arch: str) -> None:
    write_lock("--arch", arch)
    found = findings(f"--disable=fusion:{DENSE}")
    worst = max(
        (one for one in found if one["topic"] == "layers"), key=lambda one: one["after"] - one["before"]
    )
    assert (worst["subject"], worst["quantity"]) == (DENSE, "moved")
    assert DENSE in subjects(found, "layers", "launches")
    assert not subjects(found, "variables") | subjects(found, "numbers")
    assert re.search(
        rf"\n  {DENSE}: .*launches \d+ -> \d+ \(\+", check(f"--disable=fusion:{DENSE}", status=1)
    )


def test_a_disabled_pass_fails() -> None:
    write_lock("--arch=sm_80")
    found = findings("--disable=merge_loops")
    assert subjects(found, "layers", "launches") == {"encoder.rnn_module.rnn_block", RECURRENT}
    assert not subjects(found, "numbers")


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_lost_buffer_reuse_fails(arch: str) -> None:
    write_lock("--arch", arch)
    found = findings(f"--disable=buffer_reuse:{RECURRENT}")
    assert subjects(found, "layers") == {RECURRENT}
    assert {one["quantity"] for one in found} == {"memory"}
    assert {"program", "step"} <= subjects(found, "totals")


@pytest.mark.parametrize("options", ["--collectives=mpi", "--target=cuda --collectives=nccl"])
def test_uncombined_all_reduces_fail(options: str) -> None:
    write_lock(*options.split())
    found = [one for one in findings("--disable=combine_collectives") if one["quantity"] == "collectives"]
    counts = {one["subject"]: (one["before"], one["after"]) for one in found}
    assert counts[DENSE] == counts["decoder.vocab"] == (0, 2)  # A kernel and a bias.
    assert counts["step"][1] > 3 * counts["step"][0]
    assert re.search(
        rf"\n  {RECURRENT}: .*collectives \d+ -> \d+", check("--disable=combine_collectives", status=1)
    )


@pytest.mark.parametrize(
    ("config", "key", "layer"),
    [(CONFIG, "fc_activation", DENSE), ("rnnt.yml", "joint_activation", "joint_net")],
)
def test_another_activation_of_equal_cost_fails(config: str, key: str, layer: str) -> None:
    before, after = ("tanh", "sigmoid") if key == "joint_activation" else ("relu", "leaky_relu")
    write_lock(setting(key, before), config=config)
    found = findings(setting(key, after), config=config)
    assert {one["topic"] for one in found} == {"numbers"}
    assert subjects(found, "numbers") - {"step"} == {layer}


def test_a_change_that_only_the_gradients_show_fails() -> None:
    written = write_lock()
    LOCK.write_text(re.sub(rf"(\[fingerprint\][^[]*\n{RECURRENT} +)\S+", r"\g<1>123", written))
    assert [(one["subject"], one["quantity"], one["before"]) for one in findings()] == [
        (RECURRENT, "gradient", 123)
    ]


def test_another_batch_size_in_the_config_fails() -> None:
    write_lock()
    text = check("--set=learning_config.batch_size=8", status=1)
    assert "settings: batches 4,4 -> 8,8\n" in text
    assert re.search(r"program: memory \S+ MB -> \S+ MB \(\+", text)


# ---- What it lets pass


def test_reordered_keys_and_comments_change_no_byte() -> None:
    written = write_lock()
    head, keys = Path(CONFIG).read_text().split("%}\n    ")
    lines = [f"    {line.strip()}  # Why.\n\n" for line in reversed(keys.splitlines())]
    Path(CONFIG).write_text(f"# A comment.\n{head}%}}\n{''.join(lines)}")
    edit_config(
        "learning_rate: 0.001, global_clipnorm: 5",
        "global_clipnorm: 5.0, learning_rate: 1e-3",
        "parts/common.yml",
    )
    assert check() == f"{LOCK} (x86-64-v3): passed\n"
    LOCK.unlink()
    assert write_lock() == written


def test_another_thread_count_folder_locale_and_cache_change_no_byte(tmp_path: Path) -> None:
    written, other = write_lock(), tmp_path / "other.lock"
    elsewhere = {
        "config": tmp_path / CONFIG,
        "cwd": "/",
        "env": {"LC_ALL": "de_DE.UTF-8", "STAPES_CACHE": str(tmp_path / "cache")},
        "preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    }
    check("--update", "--buckets=4x24,1x6", lock=other, **elsewhere)
    assert other.read_text() == written
    assert check(lock=tmp_path / LOCK, **elsewhere).endswith(": passed\n")


def test_an_improvement_passes_with_a_note() -> None:
    write_lock(f"--disable=buffer_reuse:{RECURRENT}")
    assert re.search(rf"passed\nImprovements:\n(.*\n)*  {RECURRENT}: memory .* \(-\d+%\)", check())
    assert subjects(findings(status=0, kind="improvement"), "layers") == {RECURRENT}


def test_tolerances() -> None:
    write_lock()
    worse = f"--disable=buffer_reuse:{RECURRENT}"
    check(worse, "--tolerance=launches=500%", status=1)
    check(worse, "--tolerance=memory=1%", "--tolerance=500%", status=1)
    check(worse, "--tolerance=500%")
    check(setting("fc_activation", "leaky_relu"), "--tolerance=500%", status=1)
    check(setting("fc_activation", "leaky_relu"), "--tolerance=numbers=500%")


def test_budgets_hold_whatever_the_lock_says() -> None:
    written = write_lock()
    plan = [STAPES, "plan", CONFIG, "--buckets=1x6,4x24", "--arch=x86-64-v3", "--json"]
    report = json.loads(subprocess.run(plan, capture_output=True, check=True).stdout)
    peak, bucket = report["peak_bytes"], report["buckets"][1]
    assert re.search(
        rf"\n\(step\) +{bucket['flops']} +{bucket['moved_bytes']} +\d+ +{bucket['launches']} ", written
    )
    check(f"--max-memory={peak}", f"--max-launches={bucket['launches']}")
    found = findings(f"--max-memory={peak - 1}", f"--max-launches={bucket['launches'] - 1}")
    assert [(one["topic"], one["bucket"], one["after"]) for one in found] == [
        ("budgets", None, peak),
        ("budgets", "4x24", bucket["launches"]),
    ]
    assert "The lock was not written" in check("--update", "--max-launches=1", "--batch-size=1", status=1)
    assert LOCK.read_text() == written


# ---- The lock


@pytest.mark.parametrize(
    "options",
    ["--arch=aarch64 --precision=bf16 --batch-size=3", "--target=cuda --memory=30M", "--working-memory=9M"],
)
def test_a_lock_keeps_its_options_and_needs_no_data(options: str) -> None:
    rows = "".join(f"{row}.wav\t{0.5 + row / 8}\tabc\n" for row in range(12))
    Path("rows.tsv").write_text(f"PATH\tDURATION\tTRANSCRIPT\n{rows}")
    with Path(CONFIG).open("a") as config:
        config.write("data_config: {train_dataset_config: {data_paths: [rows.tsv]}}\n")
    check("--update", "--buckets=2", *options.split())
    written = LOCK.read_text()
    assert check("--data=rows.tsv").endswith(": passed\n")
    Path("rows.tsv").unlink()
    assert check().endswith(": passed\n")
    assert check("--update").endswith(": unchanged\n")
    assert LOCK.read_text() == written


def test_other_options_than_the_locks_are_named() -> None:
    write_lock()
    assert "the lock is for x86-64-v3, not for sm_80" in check("--target=cuda", status=1)
    assert "precision f32 -> bf16" in check("--precision=bf16", status=1)
    assert "buckets 1x6,4x24 -> 1x6,5x24" in check("--buckets=1x6,5x24", status=1)


def test_an_update_keeps_a_fingerprint_that_differs_by_rounding() -> None:
    loss = re.search(r"\n\(loss\) +(\S+)", write_lock())
    assert loss is not None
    rounded = LOCK.read_text().replace(loss[0], f"\n{'(loss)':58} {float(loss[1]) * 1.0001:12.6g}")
    LOCK.write_text(rounded)
    assert check("--update").endswith(": unchanged\n")
    assert f"Accepted:\n  {DENSE}: the numbers change" in check(
        "--update", setting("fc_activation", "leaky_relu")
    )
    assert LOCK.read_text() != rounded


def test_an_update_mends_a_merge_conflict_but_replaces_no_other_file() -> None:
    written = write_lock("--arch=sm_80")
    LOCK.write_text(written.replace("[fingerprint]", "<<<<<<< HEAD\n[fingerprint]"))
    assert re.search(rf"{LOCK}:\d+: error: the lock is damaged: it holds a merge conflict", check(status=1))
    check("--update")
    assert LOCK.read_text() == written

    Path("newer.lock").write_text(written.replace("stapes lock 1", "stapes lock 2"))
    for path, cause in [
        ("newer.lock", "from a newer stapes"),
        ("rnnt.yml", "not a lock"),
        (CONFIG, "overwrite"),
    ]:
        before = Path(path).read_text()
        assert cause in check("--update", lock=path, status=1)
        assert Path(path).read_text() == before
    assert "would overwrite an input" in check("--junit", f"./{LOCK}", status=1)
    assert "--update writes one" in check(lock="absent.lock", status=1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_as_windows_saves_it_passes(encoding: str) -> None:
    LOCK.write_text(write_lock(), encoding=encoding, newline="\r\n")
    check()


# ---- Reports


def test_junit_and_markdown_reports() -> None:
    write_lock()
    name, reports = "a <b>&|*.lock", ("--junit=out/report.xml", "--markdown=out/report.md")
    LOCK.rename(name)
    check(*reports, f"--disable=buffer_reuse:{RECURRENT}", lock=name, status=1)
    suite = ElementTree.parse("out/report.xml").getroot()[0]
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == (
        f"stapes check {name}",
        "6",
        "2",
    )
    failures = {case.get("name"): case.findtext("failure") for case in suite if case.findtext("failure")}
    assert failures.keys() == {"totals", "layers"}
    assert str(failures["layers"]).startswith(f"{RECURRENT}: memory ")
    markdown = Path("out/report.md").read_text()
    assert markdown.startswith("### a \\<b>\\&\\|\\*.lock (x86-64-v3): failed\n")
    assert re.search(rf"\n\| {RECURRENT} \| memory .* \| bucket \S+ and 1 more \|\n", markdown)

    check(*reports, lock=name)
    assert ElementTree.parse("out/report.xml").getroot()[0].get("failures") == "0"
    assert Path("out/report.md").read_text().endswith(": passed\n\n")


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--arch=native", 2, "--arch cannot be native"),
        ("--tolerance=0.05", 2, "takes a percentage"),
        ("--tolerance=speed=5%", 2, "takes flops, moved, memory, launches, collectives or numbers"),
        ("--markdown=parts/../model.lock", 1, "is named for two outputs"),
        ("--max-launches=0", 2, "a whole number above 0"),
        ("--disable=differentiate", 2, "--disable takes fusion, buffer_reuse, "),
        ("--disable=merge_loops:encoder", 2, "cannot be limited to a layer"),
        ("--disable=fusion:encoder.fc", 1, "'encoder.fc', which the model does not have"),
    ],
)
def test_bad_options_are_named(option: str, status: int, message: str) -> None:
    assert message in check("--update", "--buckets=1x6", option, status=status)
    assert not LOCK.exists()
