"""Managed and stream-ordered memory under default settings. managed.cpp and first_use.cpp describe the loads."""

from collections.abc import Callable
from functools import partial

from plan import (
    DEVICE_SEGMENT,
    GIB,
    KIB,
    MIB,
    NO_SLOWER,
    Bound,
    Contender,
    Group,
    Load,
    Machine,
    bare_and_cupool,
    missing_modules,
    size_name,
)
from sessions import Process, Program, Worker, built, script

# One host page, three parts of a device page, part of a segment, and more than a segment.
EVERY_SIZE = [4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 64 * MIB]
# Where the host touches 64 MiB, a step takes a tenth of a second and shows little that 4 MiB does not.
QUICK_SIZES = EVERY_SIZE[:-1]
# The simulated driver's kernels run on the host. This is still more than a page.
LARGEST_SIMULATED = 4 * MIB
SOLVER_SIZE = 64 * MIB

SIZES = {
    # What pooling promises.
    "kernel": [4 * KIB, 4 * MIB, 64 * MIB],
    "host-writes": EVERY_SIZE,
    "round-trip": EVERY_SIZE,
    "async": [4 * KIB, 64 * MIB],
    # A reused block has its pages on the wrong side.
    "host-reads": EVERY_SIZE,
    "in-and-out": QUICK_SIZES,
    "hidden-input": QUICK_SIZES,
    "partly-filled": QUICK_SIZES,
    "later-input": QUICK_SIZES,
    "host-only": QUICK_SIZES,
    "alternating": EVERY_SIZE,
    "prefetched-in": QUICK_SIZES,
    "prefetched-out": EVERY_SIZE,
    "shared-page": [256, 64 * KIB],
    # cupool makes calls of its own.
    "read-mostly": QUICK_SIZES,
    "attached": QUICK_SIZES,
    "beside-live": [4 * KIB],
    # A cache gains nothing.
    "mem-info": QUICK_SIZES,
    "growing": [MIB, 64 * MIB],
    "async-mem-info": [4 * KIB, 64 * MIB],
    "async-pool-size": [64 * MIB],
    "async-growing": [64 * MIB],
    "async-kept": [4 * KIB],
    "async-idle-waits": [4 * KIB],
}
BAD_FOR_A_PREFETCH = {
    "one-page-untouched": 16 * GIB,
    "one-page-untouched-loop": 128 * MIB,
    "one-page-filled": GIB,
    "one-page-filled-loop": 32 * MIB,
    "half-filled": GIB,
    "host-works-meanwhile": GIB,
    "launches-beside-new-blocks": 128 * MIB,
}
SPEEDUPS = {"kernel-4K": 5, "kernel-4M": 20, "kernel-64M": 20, "async-64M": 3, "pinned-pool-64M": 10}


def worker(command: list[str]) -> Program:
    """The main threads take turns on one core, so that no contender gets a faster one."""
    return partial(Worker, command, one_main_core=True)


def group(contenders: list[Contender], loads: list[Load], lacks: list[str] | None = None) -> Group:
    """The first round warms up, since cupool keeps a large block only once it has been asked for again."""
    return Group(contenders, loads, rounds=5, warm_up_rounds=1, lacks=lacks or [], needs_gpu=lacks is not None)


def no_slower_than(rival: str, ratio: float = NO_SLOWER) -> Bound:
    return Bound(ratio, rivals=[rival], required=True)


def first_use_groups(machine: Machine) -> list[Group]:
    program = partial(Process, built("bench_first_use"))
    contenders = bare_and_cupool(program)
    by_hand = Contender("prefetch by hand", program, environment={"PREFETCH_BY_HAND": "1"})
    sizes = [size for size in EVERY_SIZE if size <= LARGEST_SIMULATED or not machine.simulated]

    def load(kind: str, size: int, bounds: list[Bound], times: list[str]) -> Load:
        fitting = min(size, LARGEST_SIMULATED) if machine.simulated else size
        return Load(f"{kind}-{size_name(size)}", f"{kind} {fitting}", bounds, times=times)

    def at_every_size(kind: str, ratio_at: Callable[[int], float]) -> Load:
        bounds = [Bound(ratio_at(size), size_name(size)) for size in sizes]
        return Load(kind, f"{kind} {sizes[-1]}", bounds, times=[size_name(size) for size in sizes])

    first_kernels = [
        load(f"first-kernel-{state}", size, [Bound(1.3, rivals=[by_hand.name])], ["time"])
        for state in ("untouched", "filled")
        for size in (64 * MIB, GIB)
    ]
    first_steps = [at_every_size(f"first-steps-{use}", lambda _: NO_SLOWER) for use in ("host-writes", "round-trip")]
    phases = at_every_size("after-host-use", lambda size: 1 / 20 if size >= 4 * MIB else 1 / 5)
    whole = "whole process"
    losing = [load(kind, size, [Bound(1 / 0.9, whole)], [whole]) for kind, size in BAD_FOR_A_PREFETCH.items()]
    return [
        Group([*contenders, by_hand], first_kernels, rounds=5, needs_gpu=False),
        Group(contenders, [*first_steps, phases], needs_gpu=False),
        Group(contenders, losing, rounds=5),
    ]


def groups(machine: Machine) -> list[Group]:
    def fitting(size: int) -> int:
        return min(size, LARGEST_SIMULATED) if machine.simulated else size

    def load(kind: str, size: int) -> Load:
        name = f"{kind}-{size_name(size)}"
        ratio = 1 / SPEEDUPS[name] if name in SPEEDUPS else NO_SLOWER
        return Load(name, f"{kind} {fitting(size)}", [Bound(ratio, required=True)])

    native = bare_and_cupool(worker(built("bench_managed")))
    has_rmm = not machine.simulated and (machine.build / "tests/bench_managed_rmm").exists()
    rmm = [Contender("RMM", worker(built("bench_managed_rmm")))] if has_rmm else []
    size = fitting(SOLVER_SIZE)
    # The solution alone takes `size`.
    peak = Bound(1.2, "peak memory", spare=DEVICE_SEGMENT, least_credible=size, required=True)
    solver = [
        Load("solver-memory", f"solver-memory {size}", [peak], ["bare", "cupool"], times=[], once=True),
        Load("solver", f"solver {size}", [Bound(1 / 2, required=True), no_slower_than("RMM")]),
    ]

    pinned_pool = [load("pinned-pool", 4 * KIB), load("pinned-pool", 64 * MIB), load("pinned-pool-host", 64 * MIB)]

    def cupy(variant: str) -> Program:
        return worker(script("bench/framework_worker.py", f"cupy-managed{variant}"))

    cupy_pools = [Contender("own pool", cupy("-pool")), Contender("own pool that waits", cupy("-waiting-pool"))]
    cupy_bounds = [Bound(1 / 2, required=True), no_slower_than("own pool", 1.25), no_slower_than("own pool that waits")]
    return [
        # Each kind has its own processes, so that what cupool has learnt from one cannot help or harm another.
        *(group(native, [load(kind, size) for size in sizes]) for kind, sizes in SIZES.items()),
        *first_use_groups(machine),
        # Helpers clear that pool, so its process keeps all its cores.
        group(bare_and_cupool(partial(Worker, built("bench_managed"))), pinned_pool),
        group(native + rmm, solver),
        group(bare_and_cupool(cupy("")) + cupy_pools, [Load("cupy", "cupy", cupy_bounds)], missing_modules("cupy")),
    ]
