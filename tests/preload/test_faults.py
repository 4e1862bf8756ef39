"""Fails each driver call that cupool makes, and each of its host allocations, one at a time."""

import itertools

import pytest
from conftest import LIBRARY, program, unsanitized

MODES = [
    {"free": "wait", "segment_size": "2M"},
    {"free": "fence", "async_": "on", "fill": "zero", "pinned_backing": "huge"},
    {"free": "defer", "async_": "on", "preallocate": "8M", "limit": "20M"},
]
pytestmark = unsanitized


def check_reports(run):
    reasons = set()
    for name in run.files():
        if name.endswith(".json"):
            report = run.read(name)
            reasons.add(report["reason"])
            assert report["consistency"]["ok"]
            pools = report["pools"]
            assert report["reason"] != "exit" or not any(pool["live_block_count"] for pool in pools)
        assert not name.endswith(".tmp")
        (run.folder / name).unlink()
    return reasons


@pytest.mark.parametrize("error", [999, 2])
@pytest.mark.parametrize("settings", MODES)
def test_each_driver_call_fails(run, settings, error):
    for at in itertools.count(1):
        result = run(program("scenarios"), "one_failure", SIM_FAIL_AT=at, SIM_FAIL_WITH=error, strict="on", **settings)
        assert "exit" in check_reports(run)
        if result.stdout == "complete\n":
            break
    assert at > 50


@pytest.mark.parametrize("settings", MODES)
def test_each_host_allocation_fails(run, settings):
    preload = [LIBRARY, program("libfailing_malloc.so")]
    for at in itertools.count(1):
        variables = {"FAIL_MALLOC_AT": at, "trace": "on", "stacks": "on", **settings}
        result = run(program("scenarios"), "one_failure", preload=preload, **variables)
        # A failure at the start, or in the report itself, costs the report. The user is then told.
        assert "exit" in check_reports(run) or "report: out of host memory" in result.stderr
        if "malloc failed" not in result.stderr:
            break
    assert at > 50
