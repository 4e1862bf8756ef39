"""The one statistic, and the judgement of a load by its bounds."""

import fnmatch
import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from plan import BARE, Bound, Contender, Load
from turns import Measurement

# With default settings, no load may take longer than this many times the bare driver's time.
MOST_SLOWDOWN = 1.25


@dataclass(frozen=True)
class KnownLoss:
    """An exception to the bounds that forbid a slowdown. It sets a wider one, so that a further loss still fails."""

    loads: Sequence[str]  # Patterns for STAGE/LOAD.
    reason: str
    ratio: float = MOST_SLOWDOWN
    spare: float = 0


class Verdict(str, Enum):
    MET = "met"
    MISSED = "missed"  # The bound is not required.
    EXCEPTED = "excepted"
    UNCONFIRMED = "unconfirmed"  # A repeat in new processes met the bound.
    FAILED = "FAILED"


@dataclass(frozen=True)
class Judgement:
    bound: Bound
    ratio: float | None  # The contender's figure over the best rival's.
    verdict: Verdict
    remark: str = ""


def is_memory(figure: str) -> bool:
    return figure.endswith("memory")


def series(measurement: Measurement, contender: str, figure: str) -> list[float]:
    return [turn[figure] for turn in measurement.turns.get(contender, []) if figure in turn]


def median_ratio(ours: Iterable[float], theirs: Sequence[float]) -> float | None:
    """Round by round, since a shared host changes its speed by a fifth from one tenth of a second to the next."""
    if min(theirs, default=0) <= 0:
        return None
    return statistics.median(our / their for our, their in zip(ours, theirs, strict=True))


def is_within(bound: Bound, ours: Sequence[float], theirs: Sequence[float]) -> bool:
    limits = [max(their * bound.ratio + bound.spare, bound.always_enough, sys.float_info.min) for their in theirs]
    return (median_ratio(ours, limits) or 0) <= 1


def bounds_of(load: Load, contenders: Iterable[Contender]) -> list[Bound]:
    defaults = [each.name for each in contenders if each.settings == {} and each.library is None]
    never_worse = [Bound(MOST_SLOWDOWN, time, name, required=True) for name in defaults for time in load.times]
    return [*load.bounds, *never_worse]


def loss_known_for(name: str, losses: Iterable[KnownLoss]) -> KnownLoss | None:
    return next((loss for loss in losses if any(fnmatch.fnmatch(name, each) for each in loss.loads)), None)


def judge(bound: Bound, measurement: Measurement, loss: KnownLoss | None, simulated: bool) -> Judgement | None:
    """None if the contender, or all of its rivals, took no part, or if the load has no such figure."""
    rivals = [name for name in bound.rivals if name in measurement.turns]
    if bound.contender not in measurement.turns or not rivals:
        return None
    ours = series(measurement, bound.contender, bound.figure)
    theirs = [min(each) for each in zip(*(series(measurement, name, bound.figure) for name in rivals), strict=False)]
    if not ours and not theirs and not bound.required:
        return None
    # The simulated driver's times say nothing about a GPU's.
    required = bound.required and (is_memory(bound.figure) or not simulated)
    otherwise = Verdict.FAILED if required else Verdict.MISSED
    if not ours or len(ours) != len(theirs) or 0 < bound.least_credible > min(ours + theirs):
        return Judgement(bound, None, otherwise, "it could not be measured")
    ratio = median_ratio(ours, theirs)
    if bound.spare_share_of_bare:
        bare = statistics.median(series(measurement, BARE, bound.figure))
        bound = replace(bound, spare=bound.spare + bound.spare_share_of_bare * bare, spare_share_of_bare=0)
    if is_within(bound, ours, theirs):
        return Judgement(bound, ratio, Verdict.MET)
    if required and loss and not is_memory(bound.figure) and bound.ratio >= 1:
        if is_within(replace(bound, ratio=loss.ratio, spare=loss.spare), ours, theirs):
            return Judgement(bound, ratio, Verdict.EXCEPTED, loss.reason)
    return Judgement(bound, ratio, otherwise)
