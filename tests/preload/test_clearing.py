"""Clears that meet a kernel, an importer, a fork or another thread at the worst moment."""

import pytest
from conftest import unsanitized


@pytest.mark.parametrize(
    "name",
    [
        "a_direct_blocks_free_on_a_stream_waits_for_no_kernel",
        "an_exported_direct_block_is_cleared_only_for_its_next_owners",
        "an_importer_keeps_a_small_block_whatever_fits_there",
        "an_importer_keeps_a_small_block_that_the_driver_would_not_reuse",
        "an_allocation_passes_over_old_bytes_whose_clear_is_stuck",
        "a_refused_free_on_a_stream_keeps_a_direct_blocks_bytes",
        "a_refused_free_leaves_its_page_in_use",
        "a_full_card_is_cleared_beside_launches",
        "new_places_need_no_clear",
        # The sanitizers hold signals back, and allow no fork beside threads.
        pytest.param("a_signal_handler_allocates_inside_a_clear", marks=unsanitized),
        pytest.param("a_second_thread_keeps_the_drivers_page_in_use", marks=unsanitized),
        pytest.param("a_batch_spares_the_block_of_a_child_forked_meanwhile", marks=unsanitized),
        pytest.param("a_capture_begins_while_a_run_of_frees_synchronizes", marks=unsanitized),
    ],
)
def test_clearing(run, name):
    assert run.scenario(name, SIM_CAPACITY_MIB=1024)["stderr"] == ""


@pytest.mark.parametrize(
    "name",
    [
        "a_place_that_was_passed_over_goes_back_in_a_free",
        pytest.param("a_place_goes_back_with_launches_held", marks=unsanitized),
    ],
)
def test_a_device_without_stream_ordered_frees_loses_no_place(run, name):
    assert run.scenario(name, SIM_CAPACITY_MIB=1024, SIM_NO_POOLS=1)["stderr"] == ""


def test_running_out_does_not_hang_behind_a_stuck_clear(run):
    name = "running_out_gives_up_on_a_stuck_clear"
    assert run.scenario(name, SIM_CAPACITY_MIB=1024, CUDA_DEVICE_MAX_CONNECTIONS=1)["stderr"] == ""
