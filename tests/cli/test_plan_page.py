"""`stapes plan`: its table, and its page in a real browser."""

import json
import math
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from browser import CHROMIUM, Browser

ROOT = Path(__file__).resolve().parents[2]
STAPES = Path(os.environ.get("STAPES", ROOT / "build/bin/stapes")).resolve()
NAME = "</script><img src=x onerror=alert(1)> <!-- </title>{{plan}} & \"é'"
SECONDS = [0.4, 0.5, 0.5, 0.9, 1.5, 1.9, 2.0, 3.0]


@dataclass(frozen=True)
class Plan:
    page: Path
    table: str
    report: Any


@pytest.fixture(scope="module")
def plan(tmp_path_factory: pytest.TempPathFactory) -> Plan:
    folder = tmp_path_factory.mktemp("plan")
    rows = "".join(f"{row}.wav\t{seconds}\tabc\n" for row, seconds in enumerate(SECONDS))
    (folder / "rows.tsv").write_text(f"PATH\tDURATION\tTRANSCRIPT\n{rows}")
    command = [STAPES, "plan", ROOT / "tests/locks/conformer_transducer.yml", "--data", folder / "rows.tsv"]
    command += ["--buckets=1x6,2x12", f"--set=model_config.config.name={json.dumps(NAME)}"]
    command += ["--set=learning_config.ga_steps=2"]
    table, report = (
        subprocess.run([*command, *more], capture_output=True, text=True, check=True).stdout
        for more in ([], ["--json", "--html", folder / "plan.html"])
    )
    return Plan(folder / "plan.html", table, json.loads(report))


@pytest.fixture(scope="module")
def running_browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no chromium")
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(running_browser: Browser, plan: Plan) -> Iterator[Browser]:
    """With the page open. It must raise nothing, and load nothing but itself."""
    running_browser.open(plan.page)
    yield running_browser
    for trouble in ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"):
        assert running_browser.said(trouble) == []
    requests = running_browser.said("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [plan.page.resolve().as_uri()]


def test_the_table_gives_layers_that_add_up_to_the_step(plan: Plan) -> None:
    rows = re.findall(r"^ *(\d+) .{35} +(\d+)  (.*)$", plan.table.replace(" - ", " 0 "), re.MULTILINE)
    *layers, whole = [(int(parameters), int(launches), name) for parameters, launches, name in rows]
    assert whole == (plan.report["parameters"], plan.report["buckets"][1]["launches"], "the whole step")
    assert [sum(layer[column] for layer in layers) for column in (0, 1)] == list(whole[:2])
    feed_forward = 2 * 64 + 64 * 256 + 256 + 256 * 64 + 64
    assert {name: count for count, _, name in layers}[
        "encoder.conformer_block.ffm1 (3 times)"
    ] == 3 * feed_forward


def test_names_stay_text(browser: Browser) -> None:
    assert browser.texts("h1") == [NAME]
    assert browser.evaluate("document.title") == f"{NAME}: stapes plan"
    assert browser.evaluate("document.images.length") == 0


def test_lengths_are_shown_with_the_buckets(browser: Browser, plan: Plan) -> None:
    assert f"{plan.report['parameters']:,}" in browser.texts("#figures dd")
    assert f"{plan.report['padding']:.1%}" in browser.texts("#figures dd")
    assert len(browser.texts("#lengths .bin")) == len(set(SECONDS))
    assert browser.texts("#lengths .strong") == ["2 s", "1 s"]
    assert browser.texts("#buckets td:nth-child(3)") == ["4", "3"]
    assert browser.texts("#lengths-note .warning") == ["No bucket holds 1 row."]


def test_picking_a_bucket_shows_its_step(browser: Browser, plan: Plan) -> None:
    launches = [[f"{bucket['launches']:,}"] for bucket in plan.report["buckets"]]
    whole_step = "#layers tbody tr:first-child td:last-child"
    assert browser.texts(whole_step) == launches[1]
    browser.point_at("#buckets td", "1 s", click=True)
    assert browser.texts(whole_step) == launches[0]
    assert browser.evaluate("document.getElementById('bucket').value") == "0"


def test_memory_stays_within_the_plan(browser: Browser) -> None:
    peak, planned = browser.evaluate("[maxOf(heldBy(view.step.buffers)), view.step.costs[MEMORY]]")
    assert 0.8 * planned < peak <= planned
    assert len(browser.texts("#memory .band")) == len(browser.texts("#memory-legend li")) == 8
    assert len(browser.texts("#buffers tbody tr")) == 12
    browser.point_at("#memory svg")
    assert re.match(r"\S+ \w?B during \w", browser.texts("#tip:not([hidden])")[0])


def test_a_buffers_shape_accounts_for_its_size(browser: Browser) -> None:
    """The prediction network's loop keeps a value for each of its rounds."""
    buffers = browser.evaluate("view.step.buffers.map(({type, bytes}) => [type, bytes])")
    histories = [
        (re.findall(r"(?<![if])\b\d+", shape), size) for shape, size in buffers if " \u00d7 " in shape
    ]
    assert histories
    assert all(4 * math.prod(map(int, sizes)) == size for sizes, size in histories)


def test_layers_and_the_graph_unfold(browser: Browser) -> None:
    assert "ffm1" not in browser.texts("#layers td:first-child")
    browser.point_at("#layers button", "conformer_block_2", click=True)
    assert "ffm1" in browser.texts("#layers td:first-child")

    folded = browser.texts("#graph .node")
    for layer in ("encoder", "conformer_block_1", "ffm1"):
        browser.point_at("#graph .folder[aria-expanded=false]", layer, click=True)
    browser.point_at("#graph .node:has(.product)", "ffn1", click=True)
    assert browser.texts("#details p")[0] == "encoder.conformer_block_1.ffm1.ffn1"
    assert "Loads" in browser.texts("#details h4")
    assert browser.texts("#graph path.incoming")
    assert browser.texts("#graph path.outgoing")
    browser.point_at("#fold", click=True)
    assert browser.texts("#graph .node") == folded
    for _ in range(3):
        browser.point_at("#unfold", click=True)
    assert len(browser.texts("#graph .kind")) == browser.evaluate("view.step.kernels.length")


def test_it_fits_a_phone_and_follows_a_dark_scheme(browser: Browser, plan: Plan) -> None:
    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(background)
    browser.open(plan.page, width=360, scheme="dark")
    assert browser.evaluate(background) != light
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
