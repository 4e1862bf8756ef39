"""Allocation loops and training steps, in each free mode and beside other allocators."""

from collections.abc import Mapping
from functools import partial

from plan import BARE, CUPOOL, FAST, NO_SLOWER, Bound, Contender, Group, Load, Machine, bare_and_cupool, missing_modules
from sessions import Program, Worker, built, script

SETTINGS = {
    CUPOOL: {},
    "fence": {"FREE": "fence"},
    "defer": {"FREE": "defer"},
    "uncleared": {"FILL": "none"},
    "uncleared-fence": {"FILL": "none", "FREE": "fence"},
    "uncleared-defer": {"FILL": "none", "FREE": "defer"},
    "fast": FAST,
    "uncapped-fast": FAST | {"CACHE_LIMIT": "none"},
    "async": {"FILL": "none", "ASYNC": "on"},
    "traced": {"FILL": "none", "FREE": "defer", "TRACE": "trace.csv"},
    "stacks": {"FILL": "none", "FREE": "defer", "STACKS": "on"},
    "huge": {"PINNED_BACKING": "huge"},
}
MODES = [CUPOOL, "fence", "defer", "uncleared", "uncleared-fence", "uncleared-defer", "fast"]
# None of them clears memory, so they are rivals only of the contenders that do not either.
PEERS = ["cudaMallocAsync", "CUB", "RMM"]
NO_ALLOCATOR = "no allocator"
NO_TORCH_CACHE = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}


def faster(speedup: float, contender: str = CUPOOL, rivals: list[str] | None = None) -> Bound:
    return Bound(1 / speedup, contender=contender, rivals=rivals or [BARE])


def preloaded(program: Program, names: list[str], environment: Mapping[str, str] | None = None) -> list[Contender]:
    return [Contender(name, program, SETTINGS[name], environment or {}) for name in names]


def native(allocator: str) -> Program:
    return partial(Worker, built("bench_loads", allocator))


def framework(name: str) -> Program:
    return partial(Worker, script("bench/framework_worker.py", name))


def native_group() -> Group:
    def load(name: str, contenders: list[str], *bounds: Bound, once: bool = False) -> Load:
        return Load(name, name, bounds, [BARE, *contenders], once=once)

    rivals = {BARE: "plain", "cudaMallocAsync": "async", "CUB": "cub", "RMM": "rmm", NO_ALLOCATOR: "none"}
    pinning = [CUPOOL, "huge", "fast"]
    return Group(
        [Contender(name, native(argument)) for name, argument in rivals.items()]
        + preloaded(native("plain"), list(SETTINGS)),
        [
            load(
                "pair-4K",
                [*MODES, *PEERS, NO_ALLOCATOR, "traced", "stacks"],
                faster(2),
                faster(1, "uncleared", PEERS),
                faster(2.5, "uncleared-defer", PEERS),
            ),
            load(
                "pair-4K-16-threads",
                [*MODES, *PEERS],
                faster(5),
                faster(3, "uncleared", PEERS),
                faster(10, "uncleared-defer", PEERS),
            ),
            load("pair-16M", [*MODES, *PEERS], faster(5), faster(100, "uncleared")),
            load("pinned-pair-16M", MODES, faster(20), faster(5000, "uncleared")),
            load("thrust", MODES, faster(1), faster(1, "uncleared")),
            load(
                "8-streams",
                [*MODES, NO_ALLOCATOR],
                faster(5, "uncleared-defer"),
                Bound(1.15, contender="uncleared-defer", rivals=[NO_ALLOCATOR]),
            ),
            load("8-streams-1M", [CUPOOL, "uncleared-defer"]),
            load("async-64M", [CUPOOL, "async", "fast"], faster(3), faster(10, "async")),
            load("allocate-once", [CUPOOL, "uncleared"], Bound(1.01), Bound(1.01, contender="uncleared")),
            load("pin-4G", pinning, faster(5), faster(5, "huge"), once=True),
            load("pinned-copy", pinning, Bound(1.03), Bound(1.03, contender="huge")),
            load("churn", [*MODES, *PEERS], faster(1), faster(2, "uncleared", PEERS)),
        ],
    )


def torch_groups() -> list[Group]:
    """A worker holds about 8 GiB, so the contenders come in two groups. The first has PyTorch's cache off."""
    torch, models = framework("torch"), ("resnet", "transformer")
    uncached = [
        Contender(BARE, torch, None, NO_TORCH_CACHE),
        *preloaded(torch, [CUPOOL, "uncleared", "fast", "uncapped-fast"], NO_TORCH_CACHE),
    ]
    # These keep PyTorch's cache off, to show how near they come to it.
    stand_ins = preloaded(torch, ["fence", "defer", "uncleared-fence"], NO_TORCH_CACHE)
    beside_own_cache = [Bound(1.01), Bound(1.1, contender="uncleared-fence")]
    lacks = missing_modules("torch", "torchvision")
    return [
        Group(uncached, [Load(name, name, [faster(1), faster(2.2, "uncleared")]) for name in models], lacks=lacks),
        Group(
            bare_and_cupool(torch) + stand_ins,
            [Load(f"{name}-own-cache", name, beside_own_cache) for name in models],
            lacks=lacks,
        ),
    ]


def cupy_group() -> Group:
    cupy = framework("cupy")
    bounds = [faster(1), faster(2.2, "uncleared"), Bound(1.25, contender="uncleared-fence", rivals=["own pools"])]
    return Group(
        [Contender(BARE, cupy), *preloaded(cupy, MODES), Contender("own pools", framework("cupy-pools"))],
        [Load("cupy", "cupy", bounds)],
        lacks=missing_modules("cupy"),
    )


def groups(_: Machine) -> list[Group]:
    ctypes = Group(bare_and_cupool(framework("ctypes")), [Load("ctypes-copy", "ctypes-copy", [Bound(NO_SLOWER)])])
    return [native_group(), *torch_groups(), cupy_group(), ctypes]
