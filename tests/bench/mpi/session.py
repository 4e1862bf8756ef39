"""MPI jobs as a contender of the benchmark."""

import itertools
import os
from pathlib import Path

from sessions import Answer, Broken, Launch, Session

from mpi.job import Job
from mpi.programs import program_for
from mpi.stacks import Stack


def choose_cores() -> list[int]:
    """Two neighbouring cores that are not threads of one core, away from core 0 and its interrupts."""
    allowed = sorted(os.sched_getaffinity(0), reverse=True)

    def siblings(core: int) -> str:
        listing = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        return listing.read_text() if listing.exists() else str(core)

    return [allowed[0], next((core for core in allowed if siblings(core) != siblings(allowed[0])), allowed[-1])]


class Jobs(Session):
    """Each turn goes to the next of several jobs. All run on the same two cores."""

    def __init__(self, stack: Stack, order: str, count: int, launch: Launch) -> None:
        super().__init__(launch)
        self.cores = choose_cores()
        self.jobs = [Job(stack, program_for(stack, order), launch) for _ in range(count)]
        self.rotation = itertools.cycle(self.jobs)

    def wait_until_ready(self) -> None:
        for job in self.jobs:
            job.await_start()

    def turn(self, request: str) -> Answer:
        ranks = next(self.rotation).ask(request, self.cores)
        if any(rank["wrong_words"] for rank in ranks):
            raise Broken(f"got wrong data: {ranks}")
        figures = {"time": ranks[0]["microseconds"], "peak memory": ranks[0]["peak_bytes"]}
        return Answer([rank["checksum"] for rank in ranks], {name: value for name, value in figures.items() if value})

    def finish(self) -> set[str]:
        for job in self.jobs:
            job.hang_up()
        for job in self.jobs:
            job.await_end()
        return set().union(*(job.ucx_diagnostics() for job in self.jobs))

    def kill(self) -> None:
        for job in self.jobs:
            job.kill()
