"""The prefetch of a managed block at the first launch that names it."""

import pytest
from conftest import MIB, program, unsanitized


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a_new_block_is_prefetched_once", {"SIM_KERNEL_HANDLES": 1}),
        ("nothing_is_prefetched", {"managed": "off"}),
        ("nothing_is_prefetched", {"pool": "observe"}),
        ("nothing_is_prefetched", {"SIM_COHERENT": 1}),
        ("nothing_is_prefetched", {"SIM_NO_CONCURRENCY": 1}),
        ("every_form_of_launch_prefetches", {}),
        ("a_reused_block_is_not_prefetched", {}),
        ("blocks_that_the_program_places_are_left_alone", {}),
        ("a_block_that_would_crowd_the_card_is_left_alone", {}),
        ("a_block_that_other_contexts_can_reach_is_left_alone", {}),
        ("a_narrow_launch_leaves_the_block_to_a_wide_one", {}),
        pytest.param("a_kernel_that_uses_one_page_moves_only_what_the_budget_covers", {}, marks=unsanitized),
        ("launches_stop_looking_for_a_block_that_none_names", {}),
        ("later_blocks_do_not_prolong_the_search_for_an_earlier_one", {}),
        pytest.param("an_exit_in_a_launch_holds_up_no_other_launch", {}, marks=unsanitized),
        pytest.param("an_exit_in_a_launch_holds_up_no_attachment", {}, marks=unsanitized),
        ("a_reset_ends_the_wait_for_a_launch", {}),
    ],
)
def test_scenario(run, name, settings):
    assert run.scenario(name, **settings)["stderr"] == ""


@unsanitized
def test_a_kernel_that_goes_on_is_followed(run):
    """A process that loses its core during a prefetch has spent its budget, and rightly stops. So it gets tries."""
    tries = (
        run(program("scenarios"), "a_kernel_that_goes_on_is_followed", strict="on", status=None) for _ in range(10)
    )
    result = next(result for result in tries if result.returncode != 1)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_report_counts_prefetches(run):
    figures = run.scenario("a_new_block_is_prefetched_once")["activity"]["prefetches"]
    assert (figures["calls"], figures["bytes"]) == (2, 32 * MIB)
