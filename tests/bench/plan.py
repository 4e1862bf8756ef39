"""The terms in which the files in stages/ describe their loads. Times are in microseconds, and memory in bytes."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sessions import Program

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MILLISECOND, SECOND = 1e3, 1e6
BARE = "bare"
CUPOOL = "cupool"
# The default standard segments, which are the least that a cache can hold.
DEVICE_SEGMENT = 32 * MIB
PINNED_SEGMENT = 8 * MIB
# On a shared host, a time up to this many times another's counts as the same.
NO_SLOWER = 1.05
# What `cupool run --fast` sets.
FAST = {"FREE": "defer", "ASYNC": "on", "FILL": "none"}


@dataclass(frozen=True)
class Contender:
    name: str
    program: Program
    # cupool's variables without their prefix. With None, cupool is not preloaded.
    settings: Mapping[str, str] | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    library: Path | None = None  # Instead of the build's.

    @property
    def label(self) -> str:
        """Stands beside each of its figures."""
        changed = " ".join(f"{name}={value}" for name, value in (self.settings or {}).items())
        return f"{self.name} ({changed})" if changed else self.name


@dataclass(frozen=True)
class Bound:
    """The contender's figure should be at most `ratio` times that of the best rival, plus `spare`."""

    ratio: float
    figure: str = "time"
    contender: str = CUPOOL
    rivals: Sequence[str] = (BARE,)
    spare: float = 0
    spare_share_of_bare: float = 0  # This part of the bare driver's figure is added to `spare`.
    always_enough: float = 0  # A figure up to this meets the bound, whatever the rival's.
    least_credible: float = 0  # A smaller figure means that the gauge is blind, which must not pass.
    required: bool = False  # Otherwise a miss is only reported.


@dataclass(frozen=True)
class Load:
    name: str
    request: str
    bounds: Sequence[Bound] = ()
    contenders: Sequence[str] = ()  # All of its group's by default.
    times: Sequence[str] = ("time",)  # The figures in which default settings must not be much slower than bare.
    once: bool = False  # It is about a first time, so a process has one turn at it.
    bytes_copied: int = 0  # With this, times are shown as speeds too.


@dataclass(frozen=True)
class Group:
    """Contenders that start together, and then take turns at each load."""

    contenders: Sequence[Contender]
    loads: Sequence[Load]
    rounds: int = 3
    warm_up_rounds: int = 0
    bystanders: Sequence[Program] = ()  # They run bare for as long as the contenders do.
    lacks: Sequence[str] = ()  # What would have to be installed first.
    needs_gpu: bool = True  # Otherwise it can run on the simulated driver.
    always_simulated: bool = False


@dataclass(frozen=True)
class Machine:
    build: Path
    simulated: bool


Stage = Callable[[Machine], list[Group]]


def bare_and_cupool(program: Program, settings: Mapping[str, str] | None = None) -> list[Contender]:
    return [Contender(BARE, program), Contender(CUPOOL, program, settings or {})]


def missing_modules(*names: str) -> list[str]:
    return [name for name in names if importlib.util.find_spec(name) is None]


def size_name(size: int) -> str:
    unit, suffix = next(pair for pair in ((GIB, "G"), (MIB, "M"), (KIB, "K"), (1, "B")) if size >= pair[0])
    return f"{size // unit}{suffix}"
