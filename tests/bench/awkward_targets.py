"""What cupool should reach on each awkward load, measured against the bare driver."""

from dataclasses import dataclass
from typing import Any

from common import MIB

# The default standard segments: the least that a cache can hold.
DEVICE_SEGMENT = 32 * MIB
PINNED_SEGMENT = 8 * MIB
TIME_RATIO = 1.05
WORST_LAUNCH_MS = 3.0
# A thread that sleeps in its wait still spends a clock tick or two; one that spins spends the whole wait.
SPARE_CPU_SECONDS = 0.02


@dataclass(frozen=True)
class Target:
    timed: bool = True
    spare_seconds: float = 0
    peak_ratio: float | None = None  # Of bare's peak, to which one segment is added.
    gives_back: bool = False  # Ends with at most one segment more than bare.
    segment: int = DEVICE_SEGMENT


# These are about the result. They are a few calls, made once, whose time is mostly noise.
RESULT_ONLY = Target(timed=False)
TARGETS = {
    "grow-device-10": Target(peak_ratio=1.3),
    "grow-device-2": Target(peak_ratio=1.3),
    "grow-pinned-10": Target(peak_ratio=1.3, segment=PINNED_SEGMENT),
    "grow-pinned-2": Target(peak_ratio=1.3, segment=PINNED_SEGMENT),
    "once-small": Target(peak_ratio=1.15),
    "once-large": Target(peak_ratio=1.15),
    "once-pinned": Target(peak_ratio=1.15, segment=PINNED_SEGMENT),
    "export-between-kept": Target(peak_ratio=1.2),
    "export-small": Target(peak_ratio=1.2),
    # Without this, a cache that released nothing would have the best launches.
    "release-idle": Target(gives_back=True),
    "release-empty-cache": Target(gives_back=True),
    "release-default-pool": Target(gives_back=True),
    # A neighbour gets a second to answer, and the wait may overshoot a little.
    "neighbour-stopped": Target(spare_seconds=1.05),
    # The driver's first stream-ordered free in a process takes this long.
    "release-first": Target(gives_back=True, spare_seconds=0.015),
    # A constant time: the pool's own look-up comes on top of the driver's.
    "pointer-query": Target(spare_seconds=0.25e-6),
    # Paid once: the staging ring and its helpers, and a first page for each set of flags.
    "copy-few": Target(spare_seconds=0.005),
    "pin-few": Target(spare_seconds=0.002),
    "dma-buf": RESULT_ONLY,
    "export-preallocated": RESULT_ONLY,
    "unregister-freed": RESULT_ONLY,
    "unseen-capture-free": RESULT_ONLY,
    "pending-cancellation": RESULT_ONLY,
}


def missed_targets(load: str, figures: dict[str, Any], bare: dict[str, Any]) -> list[str]:
    target = TARGETS.get(load, Target())
    missed = []
    if target.timed and figures["seconds"] > bare["seconds"] * TIME_RATIO + target.spare_seconds:
        missed.append("time")
    # Where the program's own calls stall a launch for longer even bare, that is the mark.
    if figures.get("worst_launch_ms", 0) > max(WORST_LAUNCH_MS, bare.get("worst_launch_ms", 0)):
        missed.append("launch")
    # Not every system counts the driver's pinned memory as resident, and a blind gauge must not pass.
    if target.peak_ratio and bare["peak_bytes"] < MIB:
        missed.append("memory (not measurable)")
    elif target.peak_ratio and figures["peak_bytes"] > bare["peak_bytes"] * target.peak_ratio + target.segment:
        missed.append("memory")
    if target.gives_back and figures["final_bytes"] > bare["final_bytes"] + target.segment:
        missed.append("release")
    if figures["operation_seconds"].get("cpu", 0) > bare["operation_seconds"].get("cpu", 0) + SPARE_CPU_SECONDS:
        missed.append("cpu")
    return missed
