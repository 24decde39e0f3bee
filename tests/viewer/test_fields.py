"""The table of fields agrees with the snapshot, its manual, the page's types and the released CSV."""
import json
import re

import pytest

from harness import ROOT
from made_up import Job

RELEASED_COLUMNS = """time job window kind name module key node rank pid tid device package core category source depth
    inlined_from vector_pct vector_bits state worker from to covered_ns threads calls weight time_ns coverage_pct
    wall_ns min_ns mean_ns max_ns stddev_ns stddev_coverage_pct imbalance imbalance_within_noise error_ns cpu_ns
    useful_ns wait_ns gpu_ns share_pct load load_balance saving_ns id""".split()


@pytest.fixture
def fields(perfweir):
    """As the page gets them, with a job to look at."""
    perfweir.serve()
    Job(perfweir.dir / "endpoint", nodes=range(2), gpus=1, slow_rank=1).past((5, 0.5)).end()
    page = perfweir.run("report", "--format", "html").stdout
    return json.loads(re.search(r'id="answers"[^>]*>(.*)', page)[1])["fields"]


def named_in(*pages):
    return {word for page in pages for word in re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text())}


def keys_of(value):
    """Without the names of counters and metrics, which are data."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item)}
    if not isinstance(value, dict):
        return set()
    inner = [item for key, item in value.items() if key not in ("counters", "metrics", "channel_metrics", "channels")]
    return set(value) | keys_of(inner) | keys_of(list(value.get("channels", {}).values()))


def test_the_manual_names_every_field_and_every_key_of_a_snapshot(perfweir, fields):
    assert keys_of(perfweir.snapshot()) - named_in("snapshot.md", "loops.md") == set()
    keys = {field["key"] for field in fields if field["within"] != "metrics"}
    assert keys - named_in("snapshot.md", "loops.md") == {"dir"}  # which `perfweir jobs` adds
    assert {field["key"] for field in fields if field["within"] == "metrics"} <= named_in("metrics.md")


def test_the_figures_in_the_types_of_the_page_are_fields(fields):
    types = (ROOT / "viewer/web/page/snapshot.d.ts").read_text()
    for row in "Site", "Member", "Stretch":
        figures = set(re.findall(r'"(\w+)"', re.search(rf"type {row}Figure =[^;]*", types)[0]))
        assert figures and figures <= {field["key"] for field in fields}


@pytest.mark.usefixtures("fields")
def test_the_csv_keeps_its_released_columns_and_has_no_gap(perfweir):
    columns = perfweir.run("report", "--format", "csv").stdout.splitlines()[0].split(",")
    assert columns[:len(RELEASED_COLUMNS)] == RELEASED_COLUMNS
    assert columns[-5:] == ["parent", "measure", "channel", "value", "text"]
    assert len(columns) == 4 + (ROOT / "viewer/fields.c").read_text().count(".csv = ") + 5
