"""What release ae3bd63 saved, from the scenario every_way_to_get_memory on the simulated driver."""

import json

from conftest import DATA

SAVED = DATA / "ae3bd63"


def test_a_report_with_managed_pools(run):
    lines = run.cupool("report", "--check", SAVED / "report.json").stdout.splitlines()
    for pool in ("device 0 ", "pinned ", "managed 0 "):
        assert any(line.startswith(pool) for line in lines), lines


def test_a_trace_with_its_managed_file(run):
    report = json.loads(run.cupool("replay", "--json", SAVED / "trace.csv").stdout)
    counts = {pool["kind"]: pool["allocations"] for pool in report["pools"]}
    assert counts == {"device": 101, "pinned": 1, "managed": 1}


def test_a_result_of_try(run):
    saved = json.loads((SAVED / "try.json").read_text())
    assert json.loads(run.cupool("try", "--json", "--from", SAVED / "try.json").stdout) == saved | {"schema": 2}
