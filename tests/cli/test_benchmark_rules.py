"""How the benchmark takes turns and judges, with contenders whose answers are given."""

import itertools
from pathlib import Path

import pytest
from outcomes import Referee
from output import as_json, as_text
from plan import Bound, Contender, Group, Load, Machine
from sessions import Answer, Broken, Session, Unavailable
from verdicts import KnownLoss


def scripted(name, *lives, settings=None, log=None, complaints=()):
    """Each life has the answers of one process, which repeat: a time, an Answer, or an exception."""
    starts = itertools.cycle(lives)

    class Scripted(Session):
        def wait_until_ready(self):
            life = next(starts)
            if isinstance(life, Exception):
                raise life
            self.answers = itertools.cycle(life)

        def turn(self, request):
            if log is not None:
                log.append(name)
            answer = next(self.answers)
            if isinstance(answer, Exception):
                raise answer
            return answer if isinstance(answer, Answer) else Answer(0, {"time": answer})

        def finish(self):
            return set(complaints)

        def pools(self):
            return []

    return Contender(name, Scripted, settings)


def cupool(*lives, settings=None, **options):
    return scripted("cupool", *lives, settings=settings or {}, **options)


BARE = scripted("bare", [100])


def judge(*contenders, bounds=(), losses=(), loads=("a",), simulated=False, **options):
    group = Group(contenders, [Load(name, name, bounds) for name in loads], **options)
    return Referee(Machine(Path("build"), simulated), 1, losses).run("stage", group)


def verdicts(outcome):
    return [each.verdict.value for each in outcome.judgements]


def test_the_order_turns_round():
    log = []
    judge(scripted("bare", [1], log=log), cupool([1], log=log), rounds=3)
    assert log == ["bare", "cupool", "cupool", "bare", "bare", "cupool"]


def test_the_ratio_is_the_median_of_the_rounds_without_the_warm_up():
    (outcome,) = judge(scripted("bare", [1, 10, 100, 1000]), cupool([50, 5, 200, 100]), warm_up_rounds=1)
    assert as_json(outcome)["figures"]["time"]["cupool"] == {"median": 100, "over_bare": 0.5, "turns": [5, 200, 100]}


@pytest.mark.parametrize(
    ("first", "repeat", "verdict"), [(125, 999, "met"), (126, 126, "FAILED"), (999, 125, "unconfirmed")]
)
def test_a_slow_default_fails_if_a_repeat_confirms_it(first, repeat, verdict):
    (outcome,) = judge(BARE, cupool([first], [repeat]))
    assert verdicts(outcome) == [verdict]
    assert outcome.failed == (verdict == "FAILED")


def test_a_repeat_that_breaks_fails():
    (outcome,) = judge(BARE, cupool([200], [Broken("hung")]))
    assert outcome.failed and outcome.problems == ["cupool hung"]


def test_another_setting_may_be_slow_and_is_named_with_each_figure():
    (outcome,) = judge(BARE, cupool([300], settings={"FREE": "defer"}), bounds=[Bound(1)])
    assert not outcome.failed
    assert verdicts(outcome) == ["missed"]
    assert ["cupool (FREE=defer) " in line for line in as_text(outcome)] == [True, True]
    assert list(as_json(outcome)["figures"]["time"]) == ["bare", "cupool (FREE=defer)"]


@pytest.mark.parametrize(("time", "verdict"), [(210, "excepted"), (211, "FAILED")])
def test_a_known_loss_has_a_bound_and_a_reason(time, verdict):
    known, other = judge(BARE, cupool([time]), losses=[KnownLoss(["stage/a"], "because", 2, 10)], loads="ab")
    assert (verdicts(known), verdicts(other)) == ([verdict], ["FAILED"])
    assert list(as_text(known))[-1].endswith("because") == (verdict == "excepted")


def test_a_bound_is_against_the_best_rival():
    rivals = scripted("slow", [90]), scripted("quick", [40]), scripted("absent", Unavailable("cannot run here"))
    (outcome,) = judge(BARE, cupool([50]), *rivals, bounds=[Bound(1, rivals=["slow", "quick", "absent"])])
    assert (outcome.judgements[0].ratio, verdicts(outcome)) == (1.25, ["missed", "met"])
    assert "  left out: absent, which cannot run here" in as_text(outcome)


@pytest.mark.parametrize(("time", "verdict"), [(27, "met"), (29, "missed")])
def test_a_bound_on_the_share_of_a_rivals_saving(time, verdict):
    bound = Bound(0.9, rivals=["rival"], spare_share_of_bare=0.1)
    (outcome,) = judge(BARE, cupool([time]), scripted("rival", [20]), bounds=[bound])
    assert verdicts(outcome) == [verdict, "met"]


def test_simulated_times_fail_nothing():
    (outcome,) = judge(BARE, cupool([900]), simulated=True)
    assert verdicts(outcome) == ["missed"]


@pytest.mark.parametrize("figures", [{"peak memory": 0}, {}])
def test_a_blind_gauge_does_not_pass(figures):
    answers = [Answer(0, {"time": 1} | figures)]
    bound = Bound(2, "peak memory", spare=5, least_credible=1, required=True)
    (outcome,) = judge(scripted("bare", answers), cupool(answers), bounds=[bound])
    assert verdicts(outcome) == ["FAILED", "met"]


@pytest.mark.parametrize(
    ("bare", "ours", "problem"),
    [
        ([[100]], [[100, Answer(1, {"time": 1})], [100]], "the results differ: {'cupool': 1, 'bare': 0}"),
        ([[100]], [[Broken("hung")], [100]], "cupool hung"),
        ([[Broken("hung")], [100]], [[100]], "bare hung"),
    ],
)
def test_a_load_that_breaks_fails_and_stops_no_other(bare, ours, problem):
    broken, after = judge(scripted("bare", *bare), cupool(*ours), loads="ab")
    assert (broken.problems, broken.compared) == ([problem], False)
    assert after.compared and not after.failed


def test_cupool_is_never_left_out():
    (outcome,) = judge(BARE, cupool(Unavailable("cannot run here")))
    assert outcome.problems == ["at the start, cupool cannot run here"]


def test_only_a_new_complaint_fails():
    (outcome,) = judge(scripted("bare", [1], complaints=["old"]), cupool([1], complaints=["old", "new"]))
    assert outcome.problems == ["cupool: new"]
