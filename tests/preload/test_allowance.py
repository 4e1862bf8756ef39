"""Corners of the allowance. test_answers.py has the main cases."""

import pytest
from conftest import MIB, unsanitized

OUT_OF_MEMORY = 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param("small_pinned_blocks_leave_a_full_cache_alone", {}, marks=unsanitized),
        ("managed_memory_reads_as_free_between_another_threads_launches", {}),
        ("large_blocks_beyond_the_allowance_go_back_uncleared", {}),
        ("the_managed_cache_is_no_larger_than_a_query_can_empty", {"SIM_CAPACITY_MIB": 16384}),
        ("the_managed_cache_is_no_larger_than_a_query_can_empty", {"cache_limit": "1G"}),
        pytest.param("evicted_pinned_pages_leave_the_process", {}, marks=unsanitized),
        (
            "a_refused_call_on_the_host_waits_for_no_kernel",
            {"SIM_NO_POOLS": 1, "SIM_FAIL_AT": 1, "SIM_FAIL_WITH": OUT_OF_MEMORY},
        ),
        pytest.param(
            "preallocated_memory_stays_exempt_after_a_fork",
            {"pinned_preallocate": "64M", "fits": "100%"},
            marks=unsanitized,
        ),
    ],
)
def test_scenario(run, name, settings):
    assert run.scenario(name, **settings)["stderr"] == ""


@unsanitized
def test_the_report_shows_the_slack_and_its_peak(run):
    [card] = run.scenario("the_default_pool_empties_when_idle", idle_release="50ms")["slack"]
    assert (card["device"], card["bytes"], card["peak_bytes"]) == (0, 0, 192 * MIB)
    assert card["allowance_bytes"] == 4096 * MIB // 20
    assert "at most 192" in run.cupool("report", "report.json").stdout
