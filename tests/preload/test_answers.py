"""The cases of tests/answers on the simulated driver. tests/gpu runs them on a GPU."""

import pytest
from conftest import answer_cases, needs_two_cores, program, unsanitized

# A number of threads holds on a busy machine too, and so slow a driver loses the race.
STAGING = {"copy_threads": 2, "SIM_PAGEABLE_US": 20_000}
LATE_UPLOADS = {"SIM_UPLOAD_US": 300, "SIM_BUFFERED_US": 5000, "copy_threads": 2, "idle_release": "1h"}
ZEROS = answer_cases("zeros")
# The sanitizers allow neither deep binding nor a fork beside threads, and ThreadSanitizer holds signals back.
# It also reports the thread that watches a copy arrive.
CASES = [
    *ZEROS,
    *answer_cases("prefetches"),
    *(
        pytest.param(name, marks=[unsanitized] * ("collector" in name or "events" in name))
        for name in answer_cases("copies")
    ),
    *(pytest.param(name, marks=unsanitized) for name in answer_cases("pages", "sharing", "bulk", "pools")),
]


def passes(run, name, **settings):
    assert run(program("answers"), name, strict="on", **settings).stderr == ""


@unsanitized
@pytest.mark.parametrize("name", CASES)
def test_bare(run, name):
    assert run.bare(program("answers"), name).stderr == ""


@pytest.mark.parametrize("name", CASES)
def test_default_settings(run, name):
    passes(run, name, **STAGING)


@pytest.mark.parametrize(
    "settings",
    [
        {"free": "fence"},
        {"free": "defer", "async_": "on"},
        {"fits": "100%"},
        {"preallocate": "64M", "pinned_preallocate": "16M", "check": "always"},
        {"pinned_backing": "driver", "idle_release": "5ms"},
    ],
)
@pytest.mark.parametrize(
    "name", ["a_functions_only_temporary_is_zero", "stream_ordered_blocks_are_zero_after_a_synchronization"]
)
def test_zeros_with_other_settings(run, name, settings):
    passes(run, name, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"free": "fence"}, {"free": "defer"}, {"fits": "99.9%"}, {"preallocate": "64M", "check": "always"}],
)
def test_random_blocks_with_other_settings(run, settings):
    passes(run, "random_blocks_of_several_threads_are_zero", **settings)


@unsanitized
@pytest.mark.parametrize("oddity", ["SIM_IPC_LAYOUT", "SIM_MISALIGN"])
@pytest.mark.parametrize("name", answer_cases("sharing"))
def test_an_odd_driver_costs_only_speed(run, name, oddity):
    passes(run, name, **{oddity: 1})


@unsanitized
@pytest.mark.parametrize("name", answer_cases("pages"))
def test_pages_of_the_drivers_own(run, name):
    passes(run, name, pinned_backing="driver")


@pytest.mark.parametrize("name", [name for name in ZEROS if "blocked_hardware_queue" in name or "last_places" in name])
def test_clears_that_are_late(run, name):
    # An allocation's first wait is for 5 ms.
    passes(run, name, SIM_UPLOAD_US=8000)


def test_a_late_clear_without_stream_ordered_frees(run):
    passes(run, "the_last_exported_places_on_a_card_are_zero", SIM_UPLOAD_US=8000, SIM_NO_POOLS=1)


@pytest.mark.parametrize("name", ["the_last_places_on_a_card_are_zero", "the_drivers_places_of_odd_sizes_are_zero"])
def test_a_driver_that_refuses_uploads(run, name):
    passes(run, name, SIM_NO_2D_COPIES=1)


def test_the_default_pools_marks_survive_a_late_clear(run):
    passes(run, "the_default_pools_marks_are_the_programs_own", SIM_TIME_SLICE_US=3000)


def test_one_connection(run):
    passes(run, "an_upload_waits_for_no_other_streams_kernels", CUDA_DEVICE_MAX_CONNECTIONS=1, **STAGING)


@unsanitized
@pytest.mark.parametrize("name", answer_cases("capacity"))
def test_memory_that_others_need(run, name):
    assert run.bare(program("answers"), name, SIM_CARD=run.folder / "bare").stderr == ""
    passes(run, name, SIM_CARD=run.folder / "card")


@needs_two_cores
@pytest.mark.parametrize("name", [name for name in answer_cases("bulk") if "batch" in name or "array" in name])
def test_every_form_is_staged(run, name):
    passes(run, name, report="r.json", **STAGING)
    ways = ["to_host"] if "follows" in name else ["to_host", "to_device"]
    assert all(run.read("r.json")["copies"][way]["staged_calls"] > 0 for way in ways)


@needs_two_cores
@pytest.mark.parametrize("name", [name for name in answer_cases("bulk") if name.startswith("small_uploads")])
def test_small_async_uploads_are_staged(run, name):
    passes(run, name, report="r.json", CUDA_DEVICE_MAX_CONNECTIONS=1, SIM_BUFFERED_US=5000, copy_threads=2)
    assert run.read("r.json")["copies"]["to_device"]["staged_calls"] > 0


@unsanitized
def test_a_pool_that_is_not_reused_is_zero_however_slow_its_frees(run):
    passes(run, "a_child_keeps_its_block_of_the_pinned_pool", SIM_FREE_US=300)


@needs_two_cores
def test_late_uploads_use_one_ring(run):
    assert run.scenario("small_uploads_pin_one_ring", **LATE_UPLOADS)["copies"]["to_device"]["staged_calls"] > 100


@needs_two_cores
def test_a_late_uploads_ring_comes_back_even_if_its_stream_cannot_be_followed(run):
    report = run.scenario("small_uploads_pin_one_ring", SIM_NO_STREAM_IDS=1, **LATE_UPLOADS)
    assert report["copies"]["to_device"]["staged_calls"] > 1


@unsanitized
@needs_two_cores
@pytest.mark.parametrize("place", ["a_rings_free", "a_look_at_a_late_ring", "the_call_after_that_look"])
def test_a_jump_out_of_a_late_upload_leaves_no_lock_held(run, place):
    run.scenario(f"a_handler_jumps_out_of_{place}", **LATE_UPLOADS)
