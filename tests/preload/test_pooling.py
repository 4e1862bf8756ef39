import pytest
from conftest import LARGE_CACHE, LIBRARY, MIB, device_pool, program, unsanitized

SMALL_SHARED_CARD = {"SIM_TIME_SLICE_US": 5000, "SIM_CAPACITY_MIB": 256}


def fields(pool, *names):
    return tuple(pool[name] for name in names)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("c_api", {}),
        ("each_small_pinned_block_has_the_flags_asked_for", {}),
        ("misaligned_memory_is_not_carved", {"SIM_MISALIGN": 1}),
        ("many_small_misaligned_blocks_fit", {"SIM_MISALIGN": 1, "check": "report"}),
        ("contents", {"fill": "poison", "WANTED_BYTE": 255}),
        ("contents", {"WANTED_BYTE": 0}),
        ("contents", {"fill": "none", "WANTED_BYTE": 7}),
        ("dma_buf_spans_only_live_blocks", {"fill": "none"}),
        ("a_free_synchronizes_once_after_a_launch", {}),
        ("exported_memory_is_never_reused", {}),
        ("exported_memory_is_never_reused", {"fill": "none"}),
        ("memory_registered_for_rdma_is_never_reused", {}),
        ("memory_registered_for_rdma_is_never_reused", {"fill": "none"}),
        ("every_block_can_be_exported", {"SIM_IPC_LAYOUT": 1, "carve": "off"}),
        ("cache_never_causes_a_failure", {"check": "report"} | LARGE_CACHE),
        ("cache_never_causes_a_failure", {"check": "report", "free": "defer"} | LARGE_CACHE),
        ("threads_race_at_the_limit", {"limit": "64M", "carve": "off"}),
        ("threads_race_at_the_limit", {"limit": "64M"}),
        ("threads_exceed_the_limit", {"limit": "64M"}),
        ("cache_limit_of_40m", {"cache_limit": "40M", "pinned_cache_limit": "40M"}),
        ("pinned_memory_is_not_rounded_up", {}),
        ("idle_memory_goes_back", {"idle_release": "150ms", "SIM_NO_POOLS": 1}),
        ("device_memory_goes_back_beside_a_waiting_kernel", LARGE_CACHE),
        ("an_idle_release_makes_no_stream", {"idle_release": "20ms"}),
        ("device_memory_goes_back_on_request_and_when_idle", LARGE_CACHE),
        ("device_memory_goes_back_on_request_and_when_idle", {"idle_release": "300ms"} | LARGE_CACHE),
        ("hopeless_calls_fail_beside_a_waiting_kernel", {}),
        ("a_growing_buffer_on_a_busy_gpu", {}),
        ("a_growing_buffer_on_a_busy_gpu", {"cache_limit": "none"}),
        ("a_growing_buffer_on_a_busy_gpu", {"SIM_NO_POOLS": 1}),
        ("a_pinned_release_is_the_wait_of_its_free", {}),
        ("a_pinned_free_waits", {"SIM_COHERENT": 1, "pinned_cache_limit": 0}),
        ("a_pinned_release_is_the_wait_of_its_free", {"free": "defer"}),
        ("idle_pinned_memory_waits_for_a_pause_in_launches", {"idle_release": "20ms"}),
        ("a_release_behind_a_fence_blocks_no_one", {"free": "fence"}),
        ("early_primary_release_leaves_other_contexts_open", {"pinned_limit": "64M"}),
        ("a_call_waits_for_a_free_that_ends_in_a_callback", LARGE_CACHE),
        ("widened_dma_buf_ranges", {}),
        ("export_from_preallocated_memory", {"carve": "off", "preallocate": "8x16M"}),
        ("small_exports_reach_no_driver", {}),
        ("any_failure_for_want_of_memory_is_retried", LARGE_CACHE),
        ("waits_follow_the_scheduling_flags", {}),
        ("own_threads_keep_the_process_s_cores", {}),
        ("freed_pinned_memory_is_not_registered", {}),
        ("freed_pinned_memory_is_not_registered", {"pinned_backing": "huge"}),
        ("kernel_waits_for_an_allocation", {"SIM_NO_POOLS": 1} | LARGE_CACHE),
        ("release_races_with_launches", {"SIM_NO_POOLS": 1} | LARGE_CACHE),
        ("eviction_blocks_no_other_thread", {"limit": "64M", "SIM_NO_POOLS": 1} | LARGE_CACHE),
        ("cache_never_causes_a_failure", {"check": "report", "SIM_NO_POOLS": 1} | LARGE_CACHE),
        ("preallocation_yields_to_need", {"preallocate": "2G"}),
        ("kernel_waits_for_an_allocation", LARGE_CACHE),
        ("release_races_with_launches", LARGE_CACHE),
        ("pinned_reuse_respects_node_and_flags", {}),
        ("retain_and_release_beside_allocations", {"cache_limit": 0}),
        ("early_threads_retain_work_and_release", {}),
        ("eviction_blocks_no_other_thread", {"limit": "64M"} | LARGE_CACHE),
        ("threads_share_one_eviction", {"check": "report"} | LARGE_CACHE),
        ("allocation_waits_for_a_free_under_way", LARGE_CACHE),
        ("free_waits_for_a_peer", {}),
        ("a_full_device_beside_a_kernel_that_fills_the_gpu", {"SIM_CAPACITY_MIB": 256} | LARGE_CACHE),
        ("a_full_device_beside_a_kernel_that_fills_the_gpu", {"SIM_CAPACITY_MIB": 256}),
        ("clearing_pauses_on_a_shared_card", {"SIM_TIME_SLICE_US": 50_000}),
        ("preallocated_memory_is_cleared_on_a_shared_card", {"SIM_TIME_SLICE_US": 20_000, "preallocate": "2x8M"}),
        ("a_pause_in_clearing_leaves_stream_order_alone", {**SMALL_SHARED_CARD, "async_": "on"}),
        ("a_free_starts_few_clears_beside_another_threads_kernels", {}),
        ("a_growing_buffer_keeps_no_segment_that_is_being_cleared", {"SIM_TIME_SLICE_US": 500}),
        ("forks_strand_little_pinned_memory", {}),
        ("free_waits_for_a_peer_that_an_import_made", {}),
        ("a_synchronization_ends_pending_frees", {"async_": "on"}),
        ("fence_orders_the_device_only", {"free": "fence", "fill": "none"}),
        ("a_fence_orders_a_clear_too", {"free": "fence"}),
        ("defer_calls_no_driver", {"free": "defer"}),
        ("default_streams_are_told_apart", {"async_": "on"}),
        ("some_async_calls_stay_with_the_driver", {"async_": "on"}),
        ("stream_free_in_another_context", {}),
        ("huge_pages_look_pinned", {"pinned_backing": "huge"}),
        ("huge_pages_look_pinned", {}),
        ("pinning_leaves_the_callers_affinity_alone", {}),
        ("a_reset_unmaps_what_a_faulted_context_kept", {}),
        ("a_child_shares_pinned_memory", {}),
        ("a_child_shares_pinned_memory", {"pinned_backing": "driver"}),
        ("freed_pinned_memory_is_not_registered", {"pinned_backing": "driver"}),
    ],
)
def test_scenario(run, name, settings):
    assert run.scenario(name, **{"check": "always", **settings})["pools"]


def test_a_late_clear_of_the_default_pool_hides_no_memory(run):
    assert run.scenario("a_late_clear_of_the_default_pool_hides_no_memory", **SMALL_SHARED_CARD)["stderr"] == ""


@unsanitized
@pytest.mark.parametrize("free", ["wait", "fence", "defer"])
@pytest.mark.parametrize("stream", ["non-blocking", "blocking", "per-thread"])
def test_a_capture_that_no_hook_saw_survives(run, stream, free):
    assert run.scenario("an_unseen_capture_survives", STREAM=stream, free=free, idle_release="20ms")["pools"]


@pytest.mark.parametrize("settings", [{}, {"pinned_backing": "huge", "trace": "on", "stacks": "on", "log": "info"}])
def test_no_hook_is_a_cancellation_point(run, settings):
    assert run.scenario("no_hook_is_a_cancellation_point", **settings)["pools"]


@unsanitized
def test_a_block_taken_during_a_fork_reaches_the_child(run):
    assert run.scenario("a_block_taken_during_a_fork_reaches_the_child", pinned_backing="huge")["pools"]


def test_a_fork_leaves_out_cached_huge_pages(run):
    result = run(program("scenarios"), "a_child_gets_only_the_live_huge_pages", pinned_backing="huge", status=None)
    if result.returncode == 77:
        pytest.skip("this kernel has no huge pages")
    assert (result.returncode, result.stderr) == (0, "")


def test_under_compute_sanitizer_every_block_is_the_drivers(run):
    report = run.scenario("everything_reaches_the_driver", NV_SANITIZER_INJECTION_PORT_BASE=49152)
    assert report["settings"]["pool"] == "observe"


@pytest.mark.parametrize("variable", ["PALS_RANKID", "FLUX_TASK_RANK", "ALPS_APP_PE", "PMI_ID"])
def test_launchers_give_the_rank(run, variable):
    assert run.scenario("misuse", SLURM_PROCID=0, **{variable: 5})["process"]["rank"] == 5


def test_hits_are_counted_by_size(run):
    report = run.scenario("hits_reach_no_driver")
    device, pinned = report["pools"]
    assert fields(device, "allocations", "frees", "hits", "misses", "segments") == (11, 10, 9, 2, 2)
    assert fields(device, "allocated_bytes", "peak_allocated_bytes", "reserved_bytes") == (1000, 16 * MIB, 18 * MIB)
    assert device["sizes"] == [
        {"up_to_bytes": 1024, "hits": 0, "misses": 1},
        {"up_to_bytes": 16 * MIB, "hits": 9, "misses": 1},
    ]
    assert [block["bytes"] for block in device["live_blocks"]] == [1000]
    assert [[0, 1024, "live"], [1024, 2 * MIB - 1024, "free"]] in [part["runs"] for part in device["segment_map"]]
    assert device["largest_free_bytes"] == 16 * MIB
    assert fields(pinned, "kind", "hits", "reserved_bytes") == ("pinned", 9, 2 * MIB)
    assert report["stderr"] == ""


def test_observe_counts_and_forwards(run):
    pool = device_pool(run.scenario("everything_reaches_the_driver", pool="observe"))
    assert fields(pool, "allocations", "hits", "driver_frees", "allocated_bytes") == (11, 0, 10, 1000)
    assert pool["driver_allocation_ns"] > 0


def test_misuse_is_counted(run):
    pool = device_pool(run.scenario("misuse", check="always"))
    assert fields(pool, "double_frees", "interior_frees", "wrong_kind_frees", "frees") == (1, 2, 3, 2)


def test_an_unknown_ipc_layout_needs_no_setting(run):
    assert run.scenario("every_block_can_be_exported", SIM_IPC_LAYOUT=1)["stderr"] == ""


@pytest.mark.parametrize("limit", ["64M", "1.5625%"])
def test_limits_evict_then_refuse(run, limit):
    report = run.scenario("limit_of_64m", limit=limit, pinned_limit="64M")
    device_line, pinned_line = report["stderr"].splitlines()
    assert "CUPOOL_LIMIT" in device_line
    assert "CUPOOL_PINNED_LIMIT" in pinned_line
    assert fields(device_pool(report), "failed_allocations", "limit_bytes", "limit_used") == (3, 64 * MIB, 1.0)


def test_out_of_memory_writes_one_report_at_that_moment(run):
    run.scenario("real_out_of_memory")
    assert run.files() == ["report.json", "report.out-of-memory-1.json"]
    (event,) = device_pool(run.read("report.out-of-memory-1.json"))["out_of_memory"]
    assert fields(event, "requested_bytes", "allocated_bytes", "stranded_bytes") == (2048 * MIB, 3072 * MIB, 0)


def test_a_probe_does_not_silence_the_report_of_a_real_failure(run):
    run.scenario("probe_then_out_of_memory")
    event = device_pool(run.read("report.out-of-memory-2.json"))["out_of_memory"][-1]
    assert fields(event, "requested_bytes", "obtainable_bytes") == (2048 * MIB, 1024 * MIB)


@pytest.mark.parametrize("blocks", ["130M", "8x16M,64x4K"])
def test_preallocation_serves_the_first_allocations(run, blocks):
    report = run.scenario("preallocated_memory", preallocate=blocks, pinned_preallocate="8M", idle_release="20ms")
    assert device_pool(report)["reserved_bytes"] == 130 * MIB


def test_preallocation_that_does_not_fit_warns_once(run):
    report = run.scenario("preallocation_yields_to_need", preallocate="6x1G,100G")
    assert report["stderr"] == "cupool: warning: CUPOOL_PREALLOCATE: 102.0 GiB did not fit and was skipped\n"


def test_totals_survive_a_reset(run):
    pool = device_pool(run.scenario("reset_forgets_memory", trace="trace.csv"))
    assert fields(pool, "allocations", "resets", "blocks_lost_to_reset", "reserved_bytes") == (6, 3, 3, 0)
    assert (run.folder / "trace.csv").read_text().count("device,free") == 6


def test_dead_contexts_leave_no_pools_behind(run):
    report = run.scenario("devices_and_contexts_keep_apart")
    assert sorted((pool["device"], pool["allocations"]) for pool in report["pools"]) == [(0, 1), (0, 50), (1, 1)]


@pytest.mark.parametrize(("fill", "most_mib"), [("none", 120), ("zero", 1.19 * 100 + 32)])
def test_pending_memory_is_bounded(run, fill, most_mib):
    pool = device_pool(run.scenario("defer_fences_rather_than_grow", free="defer", fill=fill))
    assert pool["peak_reserved_bytes"] < most_mib * MIB


def test_pending_memory_is_bounded_while_batches_are_stuck(run):
    pool = device_pool(run.scenario("defer_stops_waiting_for_frees_that_never_finish", free="defer"))
    assert pool["peak_reserved_bytes"] <= (1.18 + 32) * MIB


@pytest.mark.parametrize("free", ["fence", "defer"])
@pytest.mark.parametrize("how", ["IPC", "dma-buf", "RDMA", "context", "set up", "several contexts"])
def test_shared_memory_makes_frees_wait(run, free, how):
    pool = device_pool(run.scenario("frees_wait_once_memory_is_shared", free=free, SHARED_BY=how))
    assert how in pool["waits_because"]
    assert pool["free_wait_ns"] > 0


def test_old_driver_waits_and_warns_once(run):
    run.driver = "old_sim"
    report = run.scenario("frees_wait_once_memory_is_shared", free="fence", SHARED_BY="nothing")
    assert report["stderr"].count("12.5") == 1


@pytest.mark.parametrize(
    "name",
    [
        "an_old_driver_gets_idle_memory_back_once_its_work_is_known_to_be_done",
        "an_old_driver_ends_a_context_beside_work_that_passed_no_hook",
        "an_old_driver_is_not_taken_for_idle_beside_work_that_passed_no_hook",
        "idle_managed_memory_goes_back",
    ],
)
def test_old_driver_gets_idle_memory_back(run, name):
    run.driver = "old_sim"
    run.scenario(name, idle_release="200ms")


def test_reuse_is_counted_by_kind(run):
    pool = device_pool(run.scenario("stream_ordered_reuse", async_="on", check="always"))
    assert fields(pool, "local_reuses", "cross_stream_reuses", "global_reuses", "pending_bytes") == (1, 1, 1, 0)


def test_polling_costs_no_reuse(run):
    assert device_pool(run.scenario("streams_are_ordered_while_another_thread_polls", async_="on"))["misses"] == 1


@unsanitized
def test_hits_use_no_heap(run):
    preload = [LIBRARY, program("libfailing_malloc.so")]
    assert run.scenario("hits_use_no_heap", preload=preload, signal="off")["pools"]
