"""Managed memory, and the driver's default pool behind cudaMallocAsync."""

import csv
import json

import jsonschema
import pytest
from conftest import LARGE_CACHE, MIB, ROOT, pool_of, program

KEPT = {"idle_release": "off"}
# Managed blocks over 64 MiB are cached only if they need no clearing, and the user allows a large cache.
UNCLEARED = {"fill": "none", **KEPT, **LARGE_CACHE}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("managed_memory_is_only_counted", {"managed": "off"}),
        ("managed_memory_is_only_counted", {"pool": "observe"}),
        ("managed_memory_is_only_counted", {"SIM_NO_CONCURRENCY": 1}),
        ("managed_memory_is_the_drivers_until_the_first_free", {}),
        ("managed_memory_is_pooled_only_with_one_context", KEPT),
        ("every_kind_of_second_context_stops_managed_pooling", KEPT),
        ("a_second_context_strands_no_managed_memory", UNCLEARED),
        ("running_out_waits_for_no_managed_memory", KEPT),
        ("cached_device_memory_yields_to_managed_memory", KEPT | LARGE_CACHE),
        ("a_free_leaves_a_neighbour_its_advice", KEPT),
        ("idle_synchronizations_leave_the_default_pool_alone", KEPT),
        ("the_default_pool_reads_as_bare_before_a_synchronization", KEPT),
        ("a_managed_free_waits", {"free": "fence"}),
        ("a_managed_free_waits", {"free": "defer"}),
        ("managed_blocks_are_filled", {"fill": "poison"}),
        ("managed_temporaries", {"fill": "poison"}),
        ("reuse_follows_the_hosts_use_of_each_size", KEPT),
        ("blocks_that_no_prefetch_reaches_are_not_reused", KEPT),
        ("small_blocks_of_the_host_are_cleared_there", KEPT),
        ("a_large_block_that_the_host_has_used_goes_back", KEPT),
        ("hinted_managed_blocks_are_reused", KEPT),
        ("discarded_managed_blocks_go_back", {}),
        ("a_managed_peak_goes_back_at_once", {}),
        ("cached_managed_memory_yields_to_device_memory", UNCLEARED),
        ("cached_managed_memory_reads_as_free", UNCLEARED),
        ("nothing_is_cached_beside_oversubscribed_managed_memory", {"limit": "64M", **UNCLEARED}),
        ("the_managed_cache_shrinks_when_the_device_fills", UNCLEARED),
        ("managed_cache_limit_of_40m", {"cache_limit": "40M", **KEPT}),
        ("idle_managed_memory_goes_back", {"idle_release": "50ms"}),
        ("the_default_pool_keeps_what_the_allowance_has_room_for", KEPT),
        ("a_stream_ordered_peak_goes_back_at_once", KEPT),
        ("a_query_sees_the_default_pool_empty", KEPT),
        ("queries_read_as_bare_beside_another_threads_trim", KEPT),
        ("the_holder_of_the_default_pool_trims_what_is_freed_meanwhile", KEPT),
        ("a_trim_on_one_device_holds_up_no_call_on_another", KEPT),
        ("holes_between_live_blocks_do_not_make_the_default_pool_grow", KEPT),
        ("the_default_pool_yields_to_other_needs", KEPT | LARGE_CACHE),
        ("a_stream_ordered_allocation_waits_for_no_fence", KEPT),
        ("the_default_pool_empties_when_idle", {"idle_release": "50ms"}),
        ("the_default_pool_keeps_at_most_40m", {"cache_limit": "40M", **KEPT}),
        ("the_default_pool_keeps_at_most_40m", {"limit": "40M", **KEPT}),
        ("the_pinned_pool_keeps_64m_until_it_is_asked", KEPT),
        ("the_default_pool_is_left_alone", {"cache_limit": 0}),
        ("the_default_pool_is_left_alone", {"pool": "observe"}),
        ("a_threshold_of_the_program_s_holds", {}),
        ("a_program_with_pools_of_its_own_is_left_alone", {}),
    ],
)
def test_scenario(run, name, settings):
    assert run.scenario(name, check="always", **settings)["stderr"] == ""


@pytest.mark.parametrize("option", ["managed", "async"])
@pytest.mark.parametrize("free", ["wait", "defer"])
def test_frees_while_work_runs(run, free, option):
    result = run(program("stress"), 6, 4000, option, free=free, strict="on", idle_release="20ms")
    assert "corrupt_words 0" in result.stdout


def test_one_list_of_pools_and_one_trace_have_every_kind(run):
    report = run.scenario("every_way_to_get_memory", trace="t.csv")
    jsonschema.validate(report, json.loads((ROOT / "docs/report.schema.json").read_text()))
    assert [pool["kind"] for pool in report["pools"]] == ["device", "pinned", "managed"]
    rows = csv.DictReader((run.folder / "t.csv").read_text().splitlines())
    assert {row["kind"] for row in rows} == {"device", "pinned", "managed"}
    assert run.files() == ["report.json", "t.csv"]


@pytest.mark.parametrize("pool", ["on", "observe"])
def test_every_way_is_counted(run, pool):
    activity = run.scenario("every_way_to_get_memory", pool=pool)["activity"]
    assert {way: (figures["calls"], figures["bytes"]) for way, figures in activity.items()} == {
        "device": (201, 4 * MIB + 100_000),
        "pinned": (2, 2000),
        "managed": (2, 3000),
        "stream_ordered": (2, 4000),
        "arrays": (2, 1600),
        "mem_create": (2, 6 * MIB),
        "host_registration": (2, 4 * MIB),
        "pageable_copies": (2, 5 * MIB),
        "small_copies": (0, 0),
        "prefetches": (0, 0),
    }
    assert all(figures["ns"] > 0 for figures in activity.values() if figures["calls"])


def test_a_program_that_uses_no_pool_gets_a_report(run):
    report = run.scenario("many_quick_stream_ordered_calls")
    assert report["pools"] == []
    figures = report["activity"]["stream_ordered"]
    assert (figures["calls"], figures["bytes"]) == (2000, 4096_000)
    assert 0 < figures["ns"] < report["process"]["elapsed_ns"]


@pytest.mark.parametrize("hint", [{}, {"READ_MOSTLY": 1}])
def test_hinted_blocks_on_the_host_end_pooling(run, hint):
    assert pool_of("managed", run.scenario("hinted_managed_blocks_on_the_host_end_pooling", **hint))
