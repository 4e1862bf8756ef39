"""The ways to run a contender. A session is a contender that has been started, and now takes its turns."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent
EXIT_SKIPPED = 77
# Enough of a program's messages to show why it ended.
LAST_WORDS = 400


class Broken(Exception):
    """A contender crashed, hung, or gave no proper answer."""


class Unavailable(Broken):
    """The program says that it cannot run here."""


@dataclass(frozen=True)
class Launch:
    build: Path
    folder: Path  # An empty working folder, where cupool leaves its reports.
    environment: dict[str, str]
    preload: dict[str, str]  # The variables that switch cupool on, if it is to be.
    timeout: float


@dataclass(frozen=True)
class Answer:
    result: Any  # It must be the same for all contenders.
    figures: dict[str, float]


def parse_answer(line: str) -> Answer:
    try:
        return Answer(**json.loads(line))
    except (ValueError, TypeError):
        raise Broken(f"printed {line[:LAST_WORDS]!r}") from None


def status_within(process: subprocess.Popen[Any], seconds: float) -> int | None:
    """Popen.wait looks only every 50 ms, which is too coarse to time a process."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.0005)
    return process.returncode


class Session(ABC):
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.processes: list[subprocess.Popen[str]] = []

    def wait_until_ready(self) -> None:
        """All sessions of a group are made before any is waited for, so they start side by side."""
        return

    @abstractmethod
    def turn(self, request: str) -> Answer: ...

    def finish(self) -> set[str]:
        """Ends it in good order. Gives its complaints, of which cupool may add none to those of the bare run."""
        return set()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
        # The next group needs the card to itself.
        for process in self.processes:
            status_within(process, self.launch.timeout)

    def pools(self) -> list[dict[str, Any]]:
        """From the reports so far, which show that cupool was really there."""
        reports = [json.loads(path.read_text()) for path in self.launch.folder.glob("**/cupool-*.json")]
        if self.launch.preload and not reports:
            raise Broken("left no report, so cupool was not in use")
        if violations := [each for report in reports for each in report["consistency"]["violations"]]:
            raise Broken(f"is inconsistent: {violations[0]}")
        return [pool for report in reports for pool in report["pools"]]

    def _start(self, command: Sequence[str], **streams: Any) -> subprocess.Popen[str]:
        # A file, because a pipe would stay open for as long as a stuck child lives.
        with (self.launch.folder / "messages").open("w") as messages:
            try:
                process = subprocess.Popen(
                    [word.format(build=self.launch.build) for word in command],
                    env=self.launch.environment | self.launch.preload,
                    cwd=self.launch.folder,
                    stderr=messages,
                    text=True,
                    **streams,
                )
            except OSError as error:
                raise Broken(f"could not be started: {error}") from None
        self.processes.append(process)
        return process

    def _await_clean_end(self, process: subprocess.Popen[str]) -> None:
        status = status_within(process, self.launch.timeout)
        if status is None:
            raise Broken(f"hung for {self.launch.timeout:g} s")
        if status == EXIT_SKIPPED:
            raise Unavailable("cannot run here")
        if status != 0:
            ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
            messages = (self.launch.folder / "messages").read_text(errors="replace").strip()
            raise Broken(f"ended with {ending}: {messages[-LAST_WORDS:]}")


Program = Callable[[Launch], Session]


class Worker(Session):
    """Processes that stay and speak the protocol of sampling.h. If there are several, all run each turn at once."""

    def __init__(self, command: Sequence[str], launch: Launch, processes: int = 1, one_main_core: bool = False) -> None:
        super().__init__(launch)
        self.one_main_core = one_main_core
        for _ in range(processes):
            self._start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def wait_until_ready(self) -> None:
        for process in self.processes:
            self._read_line(process)
            if self.one_main_core:
                os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})

    def turn(self, request: str) -> Answer:
        for process in self.processes:
            assert process.stdin
            # One that has died shows when its answer is read.
            with contextlib.suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), f"{request}\n".encode())
        first, *others = (parse_answer(self._read_line(process)) for process in self.processes)
        if not others:
            return first
        if any(answer.result != first.result for answer in others):
            raise Broken("gave different results in its processes")
        # The time as if one process had done the work of all.
        times = {name: 1 / sum(1 / answer.figures[name] for answer in (first, *others)) for name in first.figures}
        return Answer(first.result, times)

    def finish(self) -> set[str]:
        for process in self.processes:
            assert process.stdin
            process.stdin.close()
        for process in self.processes:
            self._await_clean_end(process)
        return {"pooled nothing"} if self.launch.preload and not self.pools() else set()

    def _read_line(self, process: subprocess.Popen[str]) -> str:
        assert process.stdout
        if not select.select([process.stdout], [], [], self.launch.timeout)[0]:
            raise Broken(f"hung for {self.launch.timeout:g} s")
        line: str = process.stdout.readline()
        if not line:
            self._await_clean_end(process)
            raise Broken("ended without an answer")
        return line


class Process(Session):
    """A new process for each turn. The request is its further arguments, and its last line of output the answer."""

    def __init__(self, command: Sequence[str], launch: Launch) -> None:
        super().__init__(launch)
        self.command = command

    def turn(self, request: str) -> Answer:
        path = self.launch.folder / "output"
        started = time.perf_counter()
        with path.open("w") as output:
            process = self._start([*self.command, *request.split()], stdin=subprocess.DEVNULL, stdout=output)
        self._await_clean_end(process)
        microseconds = (time.perf_counter() - started) * 1e6
        answer = parse_answer(path.read_text(errors="replace").strip().rpartition("\n")[2])
        return Answer(answer.result, answer.figures | {"whole process": microseconds})


def built(name: str, *arguments: str) -> list[str]:
    return [f"{{build}}/tests/{name}", *arguments]


def script(path: str, *arguments: str) -> list[str]:
    return [sys.executable, str(TESTS / path), *arguments]
