"""What managed.py runs, and what each comparison should reach. managed.cpp describes the native loads."""

from dataclasses import dataclass, field

from awkward_targets import DEVICE_SEGMENT
from common import KIB, MIB
from copies import NEVER_SLOWER

# cupool's peak may be this many times bare's, and one segment more.
PEAK_RATIO = 1.2
PEAK_SPARE = DEVICE_SEGMENT


@dataclass(frozen=True)
class Load:
    size: int = 0  # CuPy's load has sizes of its own.
    # How many times as fast as each rival cupool should be.
    speedups: dict[str, float] = field(default_factory=lambda: {"bare": NEVER_SLOWER})


def never_slower(*sizes: int) -> list[Load]:
    return [Load(size) for size in sizes]


def faster(size: int, speedup: float) -> Load:
    return Load(size, {"bare": speedup})


# One host page, three parts of a device page, part of a segment, and more than a segment.
EVERY_SIZE = never_slower(4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 64 * MIB)
# Where the host touches 64 MiB, a step takes a tenth of a second and shows little that 4 MiB does not.
QUICK_SIZES = EVERY_SIZE[:-1]

# Each name gets new processes, so that what cupool has learnt from one kind of load cannot help or harm another.
LOADS = {
    # What pooling promises.
    "kernel": [faster(4 * KIB, 5), faster(4 * MIB, 20), faster(64 * MIB, 20)],
    "host-writes": EVERY_SIZE,
    "round-trip": EVERY_SIZE,
    "solver": [Load(64 * MIB, {"bare": 2, "RMM": NEVER_SLOWER})],
    "cupy": [Load(speedups={"bare": NEVER_SLOWER, "own pool": 1 / 1.25, "own+wait": NEVER_SLOWER})],
    "async": [Load(4 * KIB), faster(64 * MIB, 3)],
    # A reused block has its pages on the wrong side.
    "host-reads": EVERY_SIZE,
    "in-and-out": QUICK_SIZES,
    "alternating": EVERY_SIZE,
    "prefetched-in": QUICK_SIZES,
    "prefetched-out": EVERY_SIZE,
    "shared-page": never_slower(256, 64 * KIB),
    # cupool makes calls of its own.
    "read-mostly": QUICK_SIZES,
    "attached": QUICK_SIZES,
    "beside-live": never_slower(4 * KIB),
    # A cache gains nothing.
    "mem-info": QUICK_SIZES,
    "growing": never_slower(MIB, 64 * MIB),
    "async-mem-info": never_slower(4 * KIB, 64 * MIB),
    "async-pool-size": never_slower(64 * MIB),
    "async-growing": never_slower(64 * MIB),
    "async-kept": never_slower(4 * KIB),
    "async-idle-waits": never_slower(4 * KIB),
}
