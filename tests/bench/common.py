"""What the benchmarks' runners share."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Iterable
from typing import Any, NoReturn

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
EXIT_SKIPPED = 77


def skip() -> NoReturn:
    print("skipped: there is no GPU")
    raise SystemExit(0)


def wait_for(process: subprocess.Popen[Any], seconds: float) -> int | None:
    """The exit status, or None. Popen.wait looks only every 50 ms, which adds up over a hundred runs."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    return process.returncode


def order_of_round(number: int, contenders: Iterable[str]) -> list[str]:
    """The order turns round, so that nobody always inherits the same state of the GPU."""
    return list(contenders)[:: -1 if number % 2 else 1]


def speedup_of(ours: Iterable[float], theirs: Iterable[float]) -> float:
    """Round by round, since a shared host changes its speed by a fifth from one tenth of a second to the next."""
    return statistics.median(their / our for our, their in zip(ours, theirs, strict=True))


def parse_with_rounds(parser: argparse.ArgumentParser) -> argparse.Namespace:
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments
