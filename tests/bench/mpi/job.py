"""A running pair of ranks, bare or preloaded. The protocol is that of rank.cu."""

import contextlib
import json
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from sessions import Broken, Launch

from mpi.stacks import UCX_VARIABLES, Stack

# A little longer than the ranks' own alarms, so that a rank can first say where it hangs.
START_OR_END_SECONDS = 33
LOAD_SECONDS = 14
# Settings meant for another MPI or another run must not reach this one.
FOREIGN_VARIABLES = ("UCX_", "OMPI_", "OPAL_", "PMIX_", "PRTE_", "MPIR_", "MVP_", "HYDRA_")
UCX_DIAGNOSTIC = re.compile(r"\S+:\d+ +UCX +(?:DIAG|WARN|ERROR|FATAL) .*")
# Enough for a message and the top of a backtrace.
EXCERPT_LINES = 16
EXCERPT_COLUMNS = 150

Message = dict[str, Any]


def excerpt(output: str) -> list[str]:
    """The first lines, without folders, times, addresses and what the second rank only repeats."""
    plain = re.sub(r"/\S*/|\[[\d.]+\] |\[\S+:\d+(:\d+)*\]|\[0x[0-9a-f]+\]|-{10,}", "", output)
    lines = [" ".join(line.split())[:EXCERPT_COLUMNS] for line in plain.splitlines() if " DIAG " not in line]
    return list(dict.fromkeys(filter(None, lines)))[:EXCERPT_LINES]


class Job:
    def __init__(self, stack: Stack, program: Path, launch: Launch) -> None:
        self.preloaded = bool(launch.preload)
        self.folder = Path(tempfile.mkdtemp(dir=launch.folder))
        self.ranks: list[socket.socket] = []
        self.greetings: list[Message] = []
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(self.folder / "socket"))
        self.listener.listen()

        # Set on the rank itself, ahead of what the launcher or the caller names: that may hold another UCX or libmpi.
        folders = [*stack.library_folders(), str(program.parent), launch.environment.get("LD_LIBRARY_PATH")]
        rank = [f"LD_LIBRARY_PATH={':'.join(filter(None, folders))}"]
        rank += [f"{name}={value}" for name, value in launch.preload.items()]
        rank += [str(program), str(self.folder)]
        if stack.launcher:
            commands = [[*stack.launcher, "env", *rank]]
        else:
            commands = [["env", f"RANK={number}", *rank] for number in range(2)]
        inherited = {
            name: value for name, value in launch.environment.items() if not name.startswith(FOREIGN_VARIABLES)
        }
        with (self.folder / "output").open("a") as output:
            self.processes = [
                subprocess.Popen(
                    command,
                    env=inherited | UCX_VARIABLES | stack.variables | {"TMPDIR": str(self.folder)},
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
                for command in commands
            ]

    def await_start(self) -> None:
        deadline = time.monotonic() + START_OR_END_SECONDS
        for _ in range(2):
            self._await_input(self.listener, deadline, "the start")
            self.ranks.append(self.listener.accept()[0])
        self.greetings = [self._read(rank, deadline, "the start") for rank in self.ranks]

    def ask(self, load: str, cores: list[int]) -> list[Message]:
        """The ranks' answers, rank 0 first."""
        ranks = {greeting["rank"]: rank for greeting, rank in zip(self.greetings, self.ranks, strict=True)}
        # A rank that has died shows as one that does not answer.
        with contextlib.suppress(ConnectionError):
            for number, rank in ranks.items():
                rank.sendall(f"{load} {cores[number]}\n".encode())
        deadline = time.monotonic() + LOAD_SECONDS
        return [self._read(ranks[number], deadline, load) for number in range(2)]

    def hang_up(self) -> None:
        for connection in [self.listener, *self.ranks]:
            connection.close()

    def await_end(self) -> None:
        try:
            statuses = [process.wait(START_OR_END_SECONDS) for process in self.processes]
        except subprocess.TimeoutExpired:
            raise self._failure("hung at the end") from None
        if any(statuses):
            raise self._failure(f"ended with status {statuses}")
        if self.preloaded and not all(self._device_allocations(greeting["pid"]) for greeting in self.greetings):
            raise self._failure("pooled nothing in one of its ranks")

    def kill(self) -> None:
        """A launcher passes SIGTERM on to its ranks. Any that it misses end by their own alarm."""
        for ending in (signal.SIGTERM, signal.SIGKILL):
            for process in self.processes:
                process.send_signal(ending)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
        self.hang_up()

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def ucx_diagnostics(self) -> set[str]:
        """Addresses and other numbers are masked, since they differ from run to run."""
        return {
            " ".join(re.sub(r"\b(0x[0-9a-f]+|(?<!\.c:)\d+)\b", "#", line).split())
            for line in UCX_DIAGNOSTIC.findall(self.output())
        }

    def _device_allocations(self, pid: int) -> int:
        reports = [json.loads(path.read_text()) for path in self.folder.glob("cupool-*.json")]
        pools = [pool for report in reports if report["process"]["pid"] == pid for pool in report["pools"]]
        return sum(pool["allocations"] for pool in pools if pool["kind"] == "device")

    def _await_input(self, connection: socket.socket, deadline: float, activity: str) -> None:
        while not select.select([connection], [], [], 0.1)[0]:
            if any(process.poll() is not None for process in self.processes):
                raise self._death(activity)
            if time.monotonic() > deadline:
                raise self._failure(f"hung in {activity}")

    def _read(self, rank: socket.socket, deadline: float, activity: str) -> Message:
        line = b""
        while not line.endswith(b"\n"):
            self._await_input(rank, deadline, activity)
            try:
                piece = rank.recv(4096)
            except ConnectionError:
                piece = b""
            if not piece:
                raise self._death(activity)
            line += piece
        answer: Message = json.loads(line)
        return answer

    def _death(self, activity: str) -> Broken:
        # The launcher may still be passing on the rank's last words.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.processes[0].wait(0.5)
        return self._failure(f"{'hung' if 'hang: gave up' in self.output() else 'crashed'} in {activity}")

    def _failure(self, what: str) -> Broken:
        self.kill()
        return Broken("\n    ".join([what, *excerpt(self.output())]))
