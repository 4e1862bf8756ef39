"""Measures a group, judges its loads, and repeats those that seem to fail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from plan import BARE, Group, Load, Machine
from turns import Measurement, measure_group
from verdicts import Judgement, KnownLoss, Verdict, bounds_of, judge, loss_known_for

# The median of this many rounds is safe from one slow turn.
LEAST_ROUNDS_OF_A_REPEAT = 3


@dataclass
class Outcome:
    name: str  # STAGE/LOAD
    load: Load
    labels: dict[str, str]  # By contender.
    simulated: bool
    measurement: Measurement
    judgements: list[Judgement]
    repeat: Measurement | None = None

    @property
    def problems(self) -> list[str]:
        return self.measurement.problems + (self.repeat.problems if self.repeat else [])

    @property
    def failures(self) -> list[Judgement]:
        return [each for each in self.judgements if each.verdict == Verdict.FAILED]

    @property
    def failed(self) -> bool:
        return bool(self.problems or self.failures)

    @property
    def compared(self) -> bool:
        return BARE in self.measurement.turns and len(self.measurement.turns) > 1


@dataclass(frozen=True)
class Referee:
    machine: Machine
    timeout: float
    losses: Sequence[KnownLoss]

    def run(self, stage: str, group: Group) -> list[Outcome]:
        machine = replace(self.machine, simulated=self.machine.simulated or group.always_simulated)
        labels = {contender.name: contender.label for contender in group.contenders}
        outcomes = []
        for load, measurement in zip(group.loads, measure_group(group, machine, self.timeout), strict=True):
            name = f"{stage}/{load.name}"
            loss = loss_known_for(name, self.losses)
            judged = (judge(each, measurement, loss, machine.simulated) for each in bounds_of(load, group.contenders))
            outcomes.append(Outcome(name, load, labels, machine.simulated, measurement, list(filter(None, judged))))
        if suspects := [outcome for outcome in outcomes if outcome.failures]:
            self._repeat(group, suspects, machine)
        return outcomes

    def _repeat(self, group: Group, suspects: list[Outcome], machine: Machine) -> None:
        """In new processes, since where its memory happens to lie makes a process faster or slower for life."""
        loads = [
            replace(
                each.load, contenders=[name for f in each.failures for name in (f.bound.contender, *f.bound.rivals)]
            )
            for each in suspects
        ]
        again = replace(group, loads=loads, rounds=max(group.rounds, LEAST_ROUNDS_OF_A_REPEAT))
        for outcome, repeat in zip(suspects, measure_group(again, machine, self.timeout), strict=True):
            outcome.repeat = repeat
            outcome.judgements = [self._reconsider(each, outcome, repeat) for each in outcome.judgements]

    def _reconsider(self, first: Judgement, outcome: Outcome, repeat: Measurement) -> Judgement:
        if first.verdict != Verdict.FAILED:
            return first
        second = judge(first.bound, repeat, loss_known_for(outcome.name, self.losses), outcome.simulated)
        if second is None or second.ratio is None:
            return first
        verdict = Verdict.FAILED if second.verdict == Verdict.FAILED else Verdict.UNCONFIRMED
        return replace(first, verdict=verdict, remark=f"a repeat gave {second.ratio:.3g}x")
