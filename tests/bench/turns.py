"""Starts a group's contenders, gives them the GPU in turns, and keeps each turn's figures."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from plan import BARE, Contender, Group, Load, Machine
from sessions import Broken, Launch, Session, Unavailable

# The size of an H100, which the loads are made for.
SIMULATED_CAPACITY_MIB = 80 * 1024


@dataclass
class Measurement:
    # For each contender, the figures of its turn in each round.
    turns: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # Rivals that cannot run here.
    # For each preloaded contender, over all the loads that it ran in the same processes.
    pool_counts: dict[str, dict[str, int]] = field(default_factory=dict)


def environment_on(machine: Machine) -> dict[str, str]:
    """Without the caller's settings, so that a contender has only those that its label shows."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("CUPOOL_", "LD_PRELOAD"))}
    if not machine.simulated:
        return inherited
    simulator = {"LD_LIBRARY_PATH": str(machine.build / "tests/sim")}
    return {"SIM_CAPACITY_MIB": str(SIMULATED_CAPACITY_MIB)} | inherited | simulator


def takes_part(contender: Contender, load: Load) -> bool:
    return not load.contenders or contender.name in load.contenders


@contextmanager
def blaming(contender: Contender) -> Iterator[None]:
    try:
        yield
    except Broken as error:
        raise type(error)(f"{contender.label} {error}") from None


class Sitting:
    """One life of a group's processes."""

    def __init__(self, group: Group, machine: Machine, timeout: float, cleanup: ExitStack) -> None:
        self.group = group
        self.machine = machine
        self.timeout = timeout
        self.cleanup = cleanup
        self.folder = cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self.sessions: list[tuple[Contender, Session]] = []
        self.left_out: list[str] = []

    def start(self, loads: Sequence[Load]) -> None:
        contenders = [each for each in self.group.contenders if any(takes_part(each, load) for load in loads)]
        bystanders = [Contender("a bystander", program) for program in self.group.bystanders]
        for contender, session in [(each, self._make_session(each)) for each in contenders + bystanders]:
            try:
                with blaming(contender):
                    session.wait_until_ready()
            except Unavailable:
                if contender.name == BARE or contender.settings is not None:
                    raise
                self.left_out.append(contender.name)
                continue
            if contender in contenders:
                self.sessions.append((contender, session))

    def measure(self, load: Load) -> Measurement:
        playing = [pair for pair in self.sessions if takes_part(pair[0], load)]
        measurement = Measurement({contender.name: [] for contender, _ in playing}, left_out=self.left_out)
        for number in range(1) if load.once else range(-self.group.warm_up_rounds, self.group.rounds):
            results = {}
            # The order turns round, so that nobody always inherits the same state of the machine.
            for contender, session in playing[:: -1 if number % 2 else 1]:
                with blaming(contender):
                    answer = session.turn(load.request)
                results[contender.label] = answer.result
                if number >= 0:
                    measurement.turns[contender.name].append(answer.figures)
            if any(result != answer.result for result in results.values()):
                raise Broken(f"the results differ: {results}")
        return measurement

    def finish(self, last: Measurement) -> None:
        complaints = {}
        try:
            for contender, session in self.sessions:
                with blaming(contender):
                    complaints[contender.name] = session.finish()
                    counts: Counter[str] = Counter()
                    for pool in session.pools():
                        counts.update(hits=pool["hits"], misses=pool["misses"])
                if contender.settings is not None:
                    last.pool_counts[contender.label] = dict(counts)
        except Broken as error:
            last.problems.append(f"at the end, {error}")
        for name, said in complaints.items():
            last.problems += [f"{name}: {complaint}" for complaint in sorted(said - complaints.get(BARE, set()))]

    def _make_session(self, contender: Contender) -> Session:
        preload = {}
        if contender.settings is not None:
            preload = {f"CUPOOL_{name}": value for name, value in contender.settings.items()}
            preload["LD_PRELOAD"] = str(contender.library or self.machine.build / "libcupool.so")
        environment = environment_on(self.machine) | dict(contender.environment)
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        with blaming(contender):
            session = contender.program(Launch(self.machine.build, folder, environment, preload, self.timeout))
        self.cleanup.callback(session.kill)
        return session


def measure_group(group: Group, machine: Machine, timeout: float) -> list[Measurement]:
    """One for each load. After a load that breaks, the rest go on in new processes."""
    done: list[Measurement] = []
    while waiting := group.loads[len(done) :]:
        with ExitStack() as cleanup:
            sitting = Sitting(group, machine, timeout, cleanup)
            try:
                sitting.start(waiting)
            except Broken as error:
                return done + [Measurement(problems=[f"at the start, {error}"]) for _ in waiting]
            try:
                for load in waiting:
                    done.append(sitting.measure(load))
            except Broken as error:
                done.append(Measurement(problems=[str(error)]))
            else:
                sitting.finish(done[-1])
    return done
