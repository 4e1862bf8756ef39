"""Processes that share one simulated card of 4 GiB. The first has been allowed a cache of 3 GiB."""

import signal
import time

import pytest
from conftest import MIB, device_pool, program

OUT_OF_MEMORY = 2


@pytest.fixture
def card(run):
    return {"SIM_CARD": run.folder / "card", "report": "off", "cache_limit": "none"}


def ask(run, card, **variables):
    return int(run(program("scenarios"), "ask_for_memory", WANTED_MIB=2048, **card | variables).stdout)


def ask_until_heard(run, card, **variables):
    """A crowded machine can keep the neighbour from taking its seat, or from answering in time."""
    return min(ask(run, card, **variables) for _ in range(3))


@pytest.mark.parametrize("variables", [{}, {"BY_STREAM": 1}])
def test_a_neighbour_gives_back_its_cache(run, card, variables):
    with run.stay(CACHED_MIB=3072, signal="off", **card | {"report": "first.json"}):
        assert ask_until_heard(run, card, **variables) == 0
    pool = device_pool(run.read("first.json"))
    assert pool["evictions"] > 0
    assert pool["reserved_bytes"] < 40 * MIB


@pytest.mark.parametrize("who", ["asker", "holder"])
def test_either_side_can_turn_it_off(run, card, who):
    with run.stay(CACHED_MIB=3072, neighbours=who != "holder", **card):
        assert ask(run, card, neighbours=who != "asker") == OUT_OF_MEMORY


def test_a_process_on_another_card_is_left_alone(run, card):
    with (
        run.stay(CACHED_MIB=3072, cache_limit="none", report="first.json"),
        run.stay(CACHED_MIB=3072, neighbours="off", **card),
    ):
        assert ask(run, card) == OUT_OF_MEMORY
    assert device_pool(run.read("first.json"))["evictions"] == 0


def test_a_stopped_neighbour_does_no_harm_and_answers_again_later(run, card):
    with run.stay(CACHED_MIB=3072, **card) as holder:
        holder.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        try:
            assert ask(run, card) == OUT_OF_MEMORY
        finally:
            holder.send_signal(signal.SIGCONT)
        assert ask_until_heard(run, card) == 0
    assert holder.returncode == 0


def test_a_dead_neighbour_does_not_hide_a_live_one(run, card):
    with run.stay(**card) as dead:
        dead.kill()
    with run.stay(CACHED_MIB=3072, **card):
        assert ask_until_heard(run, card) == 0
