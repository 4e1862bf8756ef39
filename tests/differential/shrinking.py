"""Makes a failing program as small and plain as it can be while it fails in the same way."""

import time
from collections.abc import Iterator

from comparison import Comparison, Difference
from model import Step, defined_part
from program import Operation

# An operation means something simpler without these fields.
OPTIONAL_FIELDS = [
    ("thread",),
    ("context",),
    ("times",),
    ("at", "from_at", "size"),
    ("form", "rows", "gap"),
    *((key,) for key in ("twice", "protected", "pattern", "everywhere", "blocking")),
]
# How often a candidate runs before it counts as passing, since races and the choice to stage vary.
TRIES = 2


def without_runs(operations: list[Operation], length: int) -> Iterator[list[Operation]]:
    for start in reversed(range(0, len(operations), length)):
        yield operations[:start] + operations[start + length :]


def plainer(operations: list[Operation]) -> Iterator[list[Operation]]:
    # Taking away a block's allocation takes away its uses, but only until the name is allocated again.
    for name in sorted({each.word("block") for each in operations} - {""}):
        yield [each for each in operations if each.word("block") != name]
    for keys in OPTIONAL_FIELDS:
        removed = dict.fromkeys(keys)
        yield [each if each.verb == "alloc" and "size" in keys else each.changed(**removed) for each in operations]
        for position, each in enumerate(operations):
            yield [*operations[:position], each.changed(**removed), *operations[position + 1 :]]


class Shrinker:
    def __init__(self, comparison: Comparison, steps: list[Step], difference: Difference, seconds: float) -> None:
        self.comparison, self.steps, self.difference = comparison, steps, difference
        self.deadline = time.monotonic() + seconds
        self.tried: set[str] = set()

    def operations(self) -> list[Operation]:
        return [step.operation for step in self.steps]

    def keep_if_it_fails(self, candidate: list[Operation]) -> bool:
        steps = defined_part(candidate)
        text = "\n".join(str(step.operation) for step in steps)
        is_smaller = len(text) < len("\n".join(map(str, self.operations())))
        if not steps or not is_smaller or text in self.tried or time.monotonic() > self.deadline:
            return False
        self.tried.add(text)
        difference = self.comparison.compare(steps, TRIES).difference
        if difference is None or difference.kind() != self.difference.kind():
            return False
        self.steps, self.difference = steps, difference
        return True

    def shrink(self) -> tuple[list[Step], Difference]:
        self.keep_if_it_fails(self.operations()[: self.difference.position + 1])
        while True:
            before = self.steps
            length = len(self.steps)
            while length := length // 2:
                while any(map(self.keep_if_it_fails, without_runs(self.operations(), length))):
                    pass
            while any(map(self.keep_if_it_fails, plainer(self.operations()))):
                pass
            if self.steps is before:
                return self.steps, self.difference
