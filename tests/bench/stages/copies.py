"""Pageable copies and first pinning. copies.cpp describes the kinds of native copy."""

import os
from functools import partial

from plan import (
    FAST,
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
from sessions import Program, Worker, built, script

DIRECTIONS = ["to GPU", "from GPU"]
SMALL = [8, 4 * KIB, 128 * KIB, 256 * KIB, MIB, 2 * MIB]
SPEEDUP_OF_SMALL = {256 * KIB: 1.5, MIB: 2}
NATIVE = built("bench_copies")
# Each direction of a turn lasts this long, unless one copy takes longer.
TURN_MILLISECONDS = 15
# Long enough that the processes' turns overlap.
CROWDED_TURN_MILLISECONDS = 100


def copy(kind: str, size: int, speedup: float = 0, prefix: str = "", milliseconds: int = TURN_MILLISECONDS) -> Load:
    # Only the destination of a fresh copy is untouched.
    gains = DIRECTIONS[kind == "fresh" :] if speedup else []
    bounds = [Bound(1 / speedup if way in gains else NO_SLOWER, way) for way in DIRECTIONS]
    name = f"{prefix}{kind}-{size_name(size)}"
    return Load(name, f"{kind} {size} {milliseconds}", bounds, times=DIRECTIONS, bytes_copied=size)


def pin(kind: str, size: int, prefix: str = "") -> Load:
    return Load(f"{prefix}{kind}-{size_name(size)}", f"{kind} {size} 0", times=["pin", "fork"], once=True)


def framework(name: str) -> Program:
    return partial(Worker, script("bench/copy_worker.py", name))


def framework_group(name: str, loads: list[Load]) -> Group:
    # Two JAX processes share the card.
    environment = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2"}
    contenders = [
        Contender(each.name, each.program, each.settings, environment) for each in bare_and_cupool(framework(name))
    ]
    # Staging starts only once a process has copied a good deal.
    return Group(contenders, loads, warm_up_rounds=2, lacks=missing_modules(name))


def team_group(cores: int) -> Group:
    """A job that is bound to some cores, and has a spinning thread on each."""
    chosen = ",".join(str(core) for core in sorted(os.sched_getaffinity(0))[:cores])
    bounds = [Bound(1.03), Bound(2, "worst step")]
    loads = [
        Load(f"team-of-{cores}-{size_name(size)}", f"steps {size} 100", bounds)
        for size in (4 * MIB, 16 * MIB, 64 * MIB)
    ]
    return Group(bare_and_cupool(partial(Worker, ["taskset", "-c", chosen, *NATIVE])), loads, warm_up_rounds=1)


def groups(_: Machine) -> list[Group]:
    native = partial(Worker, NATIVE)
    one_core = partial(Worker, ["taskset", "-c", str(max(os.sched_getaffinity(0))), *NATIVE])
    plain_loads = (
        [copy("cold", size, SPEEDUP_OF_SMALL.get(size, 0)) for size in SMALL]
        + [copy("async", *each) for each in SPEEDUP_OF_SMALL.items()]
        + [copy("cold", 4 * MIB, 1.8), copy("cold", 16 * MIB, 3), copy("cold", 256 * MIB), copy("pinned", 256 * MIB)]
        + [copy("hot", size) for size in [*SMALL, 4 * MIB, 16 * MIB]]
        + [copy("fresh", 4 * MIB), copy("fresh", 256 * MIB, 5), copy("rows", 64 * MIB), copy("handled", 64 * MIB)]
        + [copy(kind, size) for kind in ("queued", "on-device") for size in (128 * KIB, 2 * MIB)]
    )
    plain_loads += [copy("batch", 256 * MIB, 3), copy("parts", 256 * MIB, 3), copy("array", 64 * MIB, 3)]
    plain_loads.append(copy("after-team", 200 * MIB, 3))
    # Helpers may use more of the CPU than the driver's one thread, for a shorter time.
    paced = Load("paced-2M", f"paced {2 * MIB} 60", [Bound(2, "to GPU")], times=[])
    register = Load(
        "register-2G",
        f"register {2 * GIB} 0",
        [Bound(1 / 3, "untouched"), Bound(NO_SLOWER, "touched")],
        times=["untouched", "touched"],
    )
    one_core_copies = [("hot", 2 * MIB), ("cold", 4 * MIB), ("cold", 64 * MIB)]
    crowded = [copy("cold", size, 0, "16-processes-", CROWDED_TURN_MILLISECONDS) for size in (4 * MIB, 32 * MIB)]
    pinning = [Contender("fast", native, FAST), Contender("huge", native, {"PINNED_BACKING": "huge"})]
    loader = Load("torch-loader", f"loader {64 * MIB} 0", times=["epoch 1", "epoch 2"], once=True)
    return [
        Group(bare_and_cupool(native), plain_loads, rounds=7),
        Group(bare_and_cupool(native), [paced, register], warm_up_rounds=1),
        *(team_group(cores) for cores in (4, 8)),
        Group(bare_and_cupool(one_core), [copy(*each, prefix="one-core-") for each in one_core_copies], rounds=5),
        Group(bare_and_cupool(partial(Worker, NATIVE, processes=16)), crowded),
        Group(bare_and_cupool(native) + pinning, [pin("pin-cached", GIB), pin("pin-live", 2 * GIB)]),
        Group(bare_and_cupool(one_core), [pin("pin-live", 256 * MIB, "one-core-")]),
        framework_group("torch", [copy("weights", GIB, 3, "torch-")]),
        *(
            framework_group(name, [copy("array", size, prefix=f"{name}-") for size in (16 * MIB, 256 * MIB)])
            for name in ("cupy", "numba", "jax")
        ),
        Group(
            [*bare_and_cupool(framework("torch")), Contender("fast", framework("torch"), FAST)],
            [loader],
            lacks=missing_modules("torch"),
        ),
    ]
