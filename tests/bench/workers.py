"""The runners' side of the protocol in sampling.h."""

import json
import select
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from common import EXIT_SKIPPED


class WorkerError(SystemExit):
    """Ends the run with its message, unless the caller can go on without that worker."""


class Worker:
    """A process that speaks the protocol of sampling.h, in the folder of `report`. `library` is its preload."""

    def __init__(
        self,
        command: list[str],
        environment: dict[str, str],
        library: Path | None,
        report: Path,
        timeout: float | None = None,
    ) -> None:
        self.report = report if library else None
        self.timeout = timeout
        report.parent.mkdir()
        self.process = subprocess.Popen(
            command,
            env=environment | ({"LD_PRELOAD": str(library), "CUPOOL_REPORT": str(report)} if library else {}),
            cwd=report.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def read_line(self) -> str:
        """Empty once the worker has ended."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], self.timeout)[0]:
            self.process.kill()
            raise WorkerError(f"{self.process.args!r} hung for {self.timeout} s")
        line: str = self.process.stdout.readline()
        if not line and self.process.wait() not in (0, EXIT_SKIPPED):
            raise WorkerError(f"{self.process.args!r} ended with status {self.process.returncode}")
        return line

    def send(self, load: str) -> None:
        assert self.process.stdin
        print(load, file=self.process.stdin, flush=True)

    def ask(self, load: str | None) -> Any:
        """The answer to that load, or to the last one sent. None if the worker has skipped itself."""
        if load:
            self.send(load)
        line = self.read_line()
        if not line and self.process.returncode != EXIT_SKIPPED:
            raise WorkerError(f"{self.process.args!r} ended without an answer")
        return json.loads(line) if line else None

    def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        while self.read_line():
            pass

    def finish(self) -> dict[str, Any]:
        """Stops it, and gives some figures of its first pool."""
        self.stop()
        if not self.report:
            return {}
        report = json.loads(self.report.read_text())
        pools = report["pools"] + report.get("managed_pools", [])
        if not report["consistency"]["ok"] or not pools:
            raise WorkerError(f"{self.process.args!r} was not pooled, or is inconsistent")
        keys = ("hits", "misses", "peak_occupied_bytes", "peak_reserved_bytes", "waits_because")
        return {key: pools[0][key] for key in keys}


def python_worker() -> list[str]:
    return [sys.executable, str(Path(__file__).resolve().with_name("worker.py"))]


def summarise(samples: list[float]) -> dict[str, float]:
    ordered = sorted(samples)
    shares = {"p25": 0.25, "p75": 0.75, "p99": 0.99}
    return {"median": statistics.median(ordered)} | {
        name: ordered[int(share * len(ordered))] for name, share in shares.items()
    }
