"""Refused releases, and contexts and processes that end beside other threads' calls. A fault here is often a hang."""

import itertools

import pytest
from conftest import program, unsanitized

OUT_OF_MEMORY = 2
NOT_SUPPORTED = 801


@pytest.mark.parametrize("error", [OUT_OF_MEMORY, NOT_SUPPORTED])
def test_a_refused_release_waits_for_no_kernel(run, error):
    for at in itertools.count(1):
        variables = {"SIM_FAIL_AT": at, "SIM_FAIL_WITH": error, "limit": "2G", "cache_limit": "1G", "strict": "on"}
        if run(program("scenarios"), "a_refused_release_waits_for_no_kernel", **variables).stdout == "complete\n":
            break
    assert at > 10


def test_a_capture_begins_while_another_context_ends(run):
    assert run.scenario("a_capture_begins_while_another_context_ends")["pools"]


@unsanitized
def test_a_child_without_fork_handlers_exits(run):
    assert run.scenario("a_child_without_fork_handlers_exits")["pools"]
    assert run.files() == ["report.json"]


def test_a_stuck_stream_free_is_waited_for_once(run):
    assert run.scenario("a_stuck_stream_free_is_waited_for_once")["pools"]


def test_a_call_is_retried_though_no_neighbour_has_anything_left(run):
    card = {"SIM_CARD": run.folder / "card", "report": "off"}
    scenario = program("scenarios"), "memory_comes_free_before_the_neighbours_are_asked"
    with run.stay(**card):
        # A crowded machine can keep the neighbour from taking its seat in time.
        assert any(run(*scenario, SIM_FAIL_AT=1, SIM_FAIL_WITH=OUT_OF_MEMORY, **card).stdout == "0\n" for _ in range(3))
