"""An allocation and its free, at every size and in every company. pairs.cpp describes the companies."""

from functools import partial

from plan import GIB, KIB, MIB, MILLISECOND, Bound, Group, Load, Machine, bare_and_cupool, size_name
from sessions import Process, Worker, built

SMALL = [4, 4 * KIB, 64 * KIB, MIB]
SIZES = {
    "device": [*SMALL, 2 * MIB, 16 * MIB, 256 * MIB, 4 * GIB],
    "pinned": [*SMALL, 2 * MIB, 16 * MIB],
    "managed": [*SMALL, 2 * MIB, 16 * MIB, 64 * MIB, 4 * GIB],
    # A blocking copy of pageable memory, which the same company can hold up.
    "upload": [4 * MIB, 16 * MIB],
}
BUSY_PROCESSES = 2
# The time of a whole process varies by more than the difference that is sought.
ROUNDS_OF_A_SHORT_PROCESS = 11


def loads_in(*companies: str) -> list[Load]:
    return [
        Load(f"{kind}-{size_name(size)}-{company}", f"{kind} {size} {company}", [Bound(1)])
        for company in companies
        for kind, sizes in SIZES.items()
        for size in sizes
    ]


def groups(_: Machine) -> list[Group]:
    contenders = bare_and_cupool(partial(Worker, built("bench_pairs")))
    busy = [partial(Worker, built("bench_pairs", "busy"))] * BUSY_PROCESSES
    short = Load("short-process", "once", [Bound(1, "whole process", spare=3 * MILLISECOND)], times=["whole process"])
    return [
        Group(contenders, loads_in("alone", "beside", "among", "kernels"), needs_gpu=False),
        Group(contenders, loads_in("shared"), bystanders=busy),
        Group(
            bare_and_cupool(partial(Process, built("bench_pairs"))), [short], ROUNDS_OF_A_SHORT_PROCESS, needs_gpu=False
        ),
    ]
