"""An outcome as text, and as JSON. docs/benchmarks.md describes both."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from outcomes import Outcome
from plan import BARE, KIB, MIB, MILLISECOND, SECOND
from turns import Measurement
from verdicts import Judgement, Verdict, is_memory, median_ratio, series


def amount(figure: str, value: float) -> str:
    memory, times = ((MIB, "MiB"), (KIB, "KiB"), (1, "B")), ((SECOND, "s"), (MILLISECOND, "ms"), (1, "us"))
    units = memory if is_memory(figure) else times
    unit, name = next((pair for pair in units if abs(value) >= pair[0]), units[-1])
    return f"{value / unit:{'.0f' if value / unit >= 100 else '.3g'}} {name}"


def figures_of(measurement: Measurement, labels: dict[str, str]) -> dict[str, dict[str, Any]]:
    figures: dict[str, dict[str, Any]] = {}
    for contender, turns in measurement.turns.items():
        for figure in turns[0]:
            values = series(measurement, contender, figure)
            ratio = median_ratio(values, series(measurement, BARE, figure))
            entry = {"median": statistics.median(values), "over_bare": ratio, "turns": values}
            figures.setdefault(figure, {})[labels[contender]] = entry
    return figures


def judgement_text(judgement: Judgement, labels: dict[str, str]) -> str:
    bound = judgement.bound
    rivals = " or ".join(labels.get(name, name) for name in bound.rivals)
    seen = "" if judgement.ratio is None else f"{judgement.ratio:.3g}x "
    limit = f"{bound.ratio:.3g}x" + f" + {amount(bound.figure, bound.spare)}" * bool(bound.spare)
    remark = f"; {judgement.remark}" * bool(judgement.remark)
    return f"{bound.figure} of {labels[bound.contender]} is {seen}against {rivals}, with a bound of {limit}{remark}"


def as_text(outcome: Outcome) -> Iterator[str]:
    heading = outcome.name + " (simulated)" * outcome.simulated
    for figure, entries in figures_of(outcome.measurement, outcome.labels).items():
        cells = []
        for label, entry in entries.items():
            words = [label, amount(figure, entry["median"])]
            if outcome.load.bytes_copied:
                words.append(f"{outcome.load.bytes_copied / entry['median'] / 1e3:.3g} GB/s")
            if label != BARE and entry["over_bare"] is not None:
                words.append(f"{entry['over_bare']:.3g}x")
            cells.append(" ".join(words))
        yield f"{heading}, {figure}: {' | '.join(cells)}"
    for name in outcome.measurement.left_out:
        if name in (outcome.load.contenders or outcome.labels):
            yield f"  left out: {name}, which cannot run here"
    for judgement in outcome.judgements:
        if judgement.verdict != Verdict.MET:
            yield f"  {judgement.verdict.value}: {judgement_text(judgement, outcome.labels)}"
    for problem in outcome.problems:
        yield f"{heading} FAILED: {problem}"


def as_json(outcome: Outcome) -> dict[str, Any]:
    def labelled(judgement: Judgement) -> dict[str, Any]:
        bound = asdict(judgement.bound) | {
            "contender": outcome.labels[judgement.bound.contender],
            "rivals": [outcome.labels.get(name, name) for name in judgement.bound.rivals],
        }
        return asdict(judgement) | {"bound": bound}

    return {
        "simulated": outcome.simulated,
        "failed": outcome.failed,
        "problems": outcome.problems,
        "figures": figures_of(outcome.measurement, outcome.labels),
        "repeat": figures_of(outcome.repeat, outcome.labels) if outcome.repeat else None,
        "judgements": [labelled(each) for each in outcome.judgements],
        "pool_counts": outcome.measurement.pool_counts,
    }
