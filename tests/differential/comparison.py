"""Runs a program on two drivers, and finds what the second changes of all that the first fixes."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from contents import OLD_BYTES, TORN, Contents
from model import Step
from program import to_text

EXIT_SKIPPED = 77
# The reference runs twice at first. A difference counts once it has given its answer this often.
AGREEING_RUNS = 5
NO_ANSWER = "no answer"


class NoGpu(Exception):
    pass


@dataclass(frozen=True)
class Run:
    lines: list[str]
    ending: str
    # From cupool's reports. They show that the programs reach the pool and the staging.
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Driver:
    name: str
    interpreter: Path
    variables: Mapping[str, str]
    # Seconds after which an operation counts as stuck.
    patience: int

    def run(self, steps: list[Step]) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            try:
                result = subprocess.run(
                    [self.interpreter, str(self.patience)],
                    input=to_text(step.operation for step in steps),
                    env={**os.environ, **self.variables},
                    cwd=folder,
                    capture_output=True,
                    text=True,
                    # The interpreter watches each operation itself, but not its own exit.
                    timeout=60 + self.patience,
                )
            except subprocess.TimeoutExpired:
                return Run([], "it does not end")
            if result.returncode == EXIT_SKIPPED:
                raise NoGpu
            ending = f"status {result.returncode} {result.stderr}".strip()
            return Run(result.stdout.splitlines(), ending, counts_in(Path(folder)))


def counts_in(folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    for report in (json.loads(path.read_text()) for path in folder.glob("*.json")):
        counts["hits"] += sum(pool["hits"] for pool in report["pools"])
        counts["staged copies"] += sum(way["staged_calls"] for way in report["copies"].values())
    return counts


@dataclass(frozen=True)
class Difference:
    # The number of the step, or the number of steps for the way that the process ends.
    position: int
    expected: str
    seen: str

    def kind(self) -> str:
        """What must stay the same while the program shrinks."""
        names = ("stuck", NO_ANSWER, TORN, OLD_BYTES, "status")
        return next((name for name in names if name in self.seen), "other result")


def comparable_parts(steps: list[Step], run: Run) -> list[str]:
    lines = run.lines + [NO_ANSWER] * (len(steps) - len(run.lines))
    return [step.contents.comparable_part(line) for step, line in zip(steps, lines, strict=True)] + [run.ending]


def first_difference(steps: list[Step], references: list[Run], subject: Run) -> Difference | None:
    columns = zip(*(comparable_parts(steps, run) for run in [subject, *references]), strict=True)
    for position, (seen, expected, *others) in enumerate(columns):
        is_fixed = set(others) <= {expected} and TORN not in expected and OLD_BYTES not in expected
        if is_fixed and seen != expected:
            return Difference(position, expected, f"{seen}, then {subject.ending}" if seen == NO_ANSWER else seen)
    return None


@dataclass(frozen=True)
class Outcome:
    difference: Difference | None = None
    # Why the reference gives nothing to compare with.
    unusable: str = ""
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Comparison:
    reference: Driver
    subject: Driver
    # False if the subject places small blocks in a way of its own and does not clear them, as the simulator does.
    compares_new_blocks: bool = True

    def compare(self, steps: list[Step], subject_runs: int = 1) -> Outcome:
        """A race may show only in some of the subject's runs."""
        if not self.compares_new_blocks:
            steps = [
                Step(step.operation, Contents.UNKNOWN) if step.contents is Contents.NEW else step for step in steps
            ]
        references: list[Run] = []
        counts: Counter[str] = Counter()

        def reference_fails_within(runs: int) -> bool:
            while len(references) < runs and all(run.ending == "status 0" for run in references):
                references.append(self.reference.run(steps))
            return references[-1].ending != "status 0"

        for _ in range(subject_runs):
            if reference_fails_within(2):
                break
            subject = self.subject.run(steps)
            counts += subject.counts
            if first_difference(steps, references, subject) and not reference_fails_within(AGREEING_RUNS):
                if difference := first_difference(steps, references, subject):
                    return Outcome(difference, counts=counts)
        last = references[-1]
        if last.ending == "status 0":
            return Outcome(counts=counts)
        stopped_at = steps[min(len(steps) - 1, len(last.lines) - (last.lines[-1:] == ["stuck"]))].operation
        return Outcome(unusable=f"{last.ending}, at: {stopped_at}", counts=counts)
