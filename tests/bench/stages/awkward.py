"""The loads in tests/awkward, which are chosen to make a cache lose. Each turn is a process of its own."""

import fnmatch
import subprocess
from dataclasses import replace
from functools import partial

from plan import (
    DEVICE_SEGMENT,
    MIB,
    MILLISECOND,
    NO_SLOWER,
    PINNED_SEGMENT,
    Bound,
    Group,
    Load,
    Machine,
    bare_and_cupool,
)
from sessions import Process, built
from turns import environment_on


def peak(ratio: float, segment: int = DEVICE_SEGMENT) -> Bound:
    # Not every system counts the driver's pinned memory as resident.
    return Bound(ratio, "peak memory", spare=segment, least_credible=MIB)


# Without this, a cache that released nothing would have the best launches.
GIVES_BACK = Bound(1, "final memory", spare=DEVICE_SEGMENT)
# Where the program's own calls stall a launch for longer even bare, that is the mark.
LAUNCHES_GO_ON = Bound(1, "worst launch", always_enough=3 * MILLISECOND)
# A thread that sleeps in its wait still spends a clock tick or two. One that spins spends the whole wait.
SLEEPS = Bound(1, "cpu", spare=20 * MILLISECOND)

FURTHER_BOUNDS = [
    (["grow-device-*"], peak(1.3)),
    (["grow-pinned-*"], peak(1.3, PINNED_SEGMENT)),
    (["once-small", "once-large"], peak(1.15)),
    (["once-pinned"], peak(1.15, PINNED_SEGMENT)),
    (["export-between-kept", "export-small"], peak(1.2)),
    (["release-idle", "release-empty-cache", "release-default-pool", "release-first"], GIVES_BACK),
    (["*"], LAUNCHES_GO_ON),
    (["*"], SLEEPS),
]
SPARE_TIME = {
    # The driver's first stream-ordered free in a process takes this long.
    "release-first": 15 * MILLISECOND,
    # The pool's own look-up comes on top of the driver's.
    "pointer-query": 0.25,
    # Paid once: the staging ring and its helpers, and a first page for each set of flags.
    "copy-few": 5 * MILLISECOND,
    "pin-few": 2 * MILLISECOND,
}
# These are a few calls, made once, so they have no target for their time.
ABOUT_THE_RESULT = {"dma-buf", "export-preallocated", "unregister-freed", "unseen-capture-free", "pending-cancellation"}


def bounds_for(name: str) -> list[Bound]:
    timed = [] if name in ABOUT_THE_RESULT else [Bound(NO_SLOWER, spare=SPARE_TIME.get(name, 0))]
    return timed + [bound for names, bound in FURTHER_BOUNDS if any(fnmatch.fnmatch(name, each) for each in names)]


def groups(machine: Machine) -> list[Group]:
    def group(name: str, needs: str, *variables: str) -> Group:
        settings = dict(each.removeprefix("CUPOOL_").split("=") for each in variables)
        contenders = bare_and_cupool(partial(Process, built("awkward")), settings)
        return Group(contenders, [Load(name, name, bounds_for(name))], rounds=1, needs_gpu=needs == "gpu")

    program, environment = machine.build / "tests/awkward", environment_on(replace(machine, simulated=True))
    if not program.exists():
        raise SystemExit(f"there is no {program}")
    listing = subprocess.run([program, "--list"], env=environment, check=True, capture_output=True, text=True)
    return [group(*line.split()) for line in listing.stdout.splitlines()]
