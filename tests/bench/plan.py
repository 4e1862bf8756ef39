"""What the benchmark runs, and the ratio that each comparison should reach."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contender:
    argument: str
    preloaded: bool = False
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """Workers that start together and then take turns on the GPU."""

    python: bool
    contenders: dict[str, Contender]
    loads: dict[str, list[str]]  # Load -> contenders.
    rounds: int
    # Where the GPU has no room for every contender and its twin under a released library: who runs together.
    twin_sittings: list[list[str]] = field(default_factory=list)
    twin_rounds: int | None = None  # Instead of `rounds`, when there are twins.


@dataclass(frozen=True)
class Target:
    load: str
    contender: str
    rivals: list[str]  # The fastest one counts.
    speedup: float
    rival_load: str = ""


PEERS = ["cudaMallocAsync", "CUB", "RMM"]
FREE_MODES = ["wait", "fence", "defer"]
MODES = [*FREE_MODES, "fast"]
FAST = {"CUPOOL_FREE": "defer", "CUPOOL_ASYNC": "on", "CUPOOL_FILL": "none"}
NO_TORCH_CACHE = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
# Loads that can run only once in a process.
ONCE = {"pin-4G"}
# How much longer than under a released library a load may take.
RELEASED_RATIO = 1.05
# Ends the name of a contender's twin, which runs under the released library.
TWIN = " (released)"


def bare_and_modes(argument: str, environment: dict[str, str]) -> dict[str, Contender]:
    modes = {mode: Contender(argument, True, environment | {"CUPOOL_FREE": mode}) for mode in FREE_MODES}
    fast = Contender(argument, True, environment | FAST)
    return {"bare": Contender(argument, False, environment), **modes, "fast": fast}


GROUPS = {
    "native": Group(
        python=False,
        contenders=bare_and_modes("plain", {})
        | {
            "async": Contender("plain", True, {"CUPOOL_ASYNC": "on"}),
            "traced": Contender("plain", True, {"CUPOOL_FREE": "defer", "CUPOOL_TRACE": "trace.csv"}),
            "stacks": Contender("plain", True, {"CUPOOL_FREE": "defer", "CUPOOL_STACKS": "on"}),
            "huge": Contender("plain", True, {"CUPOOL_PINNED_BACKING": "huge"}),
            "cudaMallocAsync": Contender("async"),
            "CUB": Contender("cub"),
            "RMM": Contender("rmm"),
        },
        loads={
            "pair-4K": ["bare", *MODES, *PEERS, "traced", "stacks"],
            "barrier-alone": ["bare"],
            "pair-4K-16-threads": ["bare", *MODES, *PEERS],
            "pair-16M": ["bare", *MODES, *PEERS],
            "pinned-pair-16M": ["bare", *MODES],
            "thrust": ["bare", *MODES],
            "8-streams": ["bare", *MODES],
            "8-streams-1M": ["defer"],
            "8-streams-no-allocation": ["bare"],
            "async-64M": ["bare", "async", "fast"],
            "allocate-once": ["bare", "wait"],
            "pin-4G": ["bare", "wait", "huge", "fast"],
            "pinned-copy": ["bare", "wait", "huge", "fast"],
            "churn": ["bare", *MODES, *PEERS],
        },
        rounds=3,
    ),
    "torch": Group(
        python=True,
        contenders=bare_and_modes("torch", NO_TORCH_CACHE)
        | {"own cache": Contender("torch"), "own cache + wait": Contender("torch", True)},
        loads={load: ["bare", *MODES, "own cache", "own cache + wait"] for load in ("resnet", "transformer")},
        rounds=13,
        # A worker holds about 8 GiB, so an 80 GiB card has room for seven of the twelve. Contenders that a
        # target compares sit together.
        twin_sittings=[["bare", "wait", "defer", "fast"], ["own cache", "fence", "own cache + wait"]],
        # The quartiles of a step lie within 3%, so a few rounds settle a difference of 5%.
        twin_rounds=5,
    ),
    "cupy": Group(
        python=True,
        contenders=bare_and_modes("cupy", {}) | {"own pools": Contender("cupy-pools")},
        loads={"cupy": ["bare", *MODES, "own pools"]},
        rounds=5,
    ),
    "ctypes": Group(
        python=True,
        contenders={"bare": Contender("ctypes"), "wait": Contender("ctypes", True)},
        loads={"ctypes-copy": ["bare", "wait"]},
        rounds=5,
    ),
}

CLEARED_TARGETS = [
    Target("pair-16M", "wait", ["bare"], 5),
    Target("pair-4K", "wait", ["bare"], 2),
    Target("pinned-pair-16M", "wait", ["bare"], 20),
    Target("pair-4K-16-threads", "wait", ["bare"], 5),
    *(Target(load, "wait", ["bare"], 1) for load in ("thrust", "churn", "resnet", "transformer", "cupy")),
    Target("ctypes-copy", "wait", ["bare"], 0.95),
    Target("pin-4G", "wait", ["bare"], 5),
    Target("pinned-copy", "wait", ["bare"], 0.97),
    Target("allocate-once", "wait", ["bare"], 0.99),
    Target("resnet", "own cache + wait", ["own cache"], 0.99),
    Target("transformer", "own cache + wait", ["own cache"], 0.99),
]
# The peers clear nothing, so they are rivals only here.
UNCLEARED_TARGETS = [
    Target("pair-16M", "wait", ["bare"], 100),
    Target("pinned-pair-16M", "wait", ["bare"], 5000),
    Target("thrust", "wait", ["bare"], 1),
    Target("resnet", "wait", ["bare"], 2.2),
    Target("transformer", "wait", ["bare"], 2.2),
    Target("cupy", "wait", ["bare"], 2.2),
    Target("ctypes-copy", "wait", ["bare"], 0.95),
    Target("pair-4K", "wait", PEERS, 1),
    Target("churn", "wait", PEERS, 2),
    Target("pair-4K-16-threads", "wait", PEERS, 3),
    Target("resnet", "fence", ["own cache"], 1 / 1.10),
    Target("transformer", "fence", ["own cache"], 1 / 1.10),
    Target("cupy", "fence", ["own pools"], 1 / 1.25),
    Target("pin-4G", "wait", ["bare"], 5),
    Target("pinned-copy", "wait", ["bare"], 0.97),
    Target("pin-4G", "huge", ["bare"], 5),
    Target("pinned-copy", "huge", ["bare"], 0.97),
    Target("allocate-once", "wait", ["bare"], 0.99),
    Target("resnet", "own cache + wait", ["own cache"], 0.99),
    Target("transformer", "own cache + wait", ["own cache"], 0.99),
    Target("pair-4K", "defer", PEERS, 2.5),
    Target("pair-4K-16-threads", "defer", PEERS, 10),
    Target("8-streams", "defer", ["bare"], 5),
    Target("8-streams", "defer", ["bare"], 1 / 1.15, rival_load="8-streams-no-allocation"),
    Target("async-64M", "async", ["bare"], 10),
]
# By the value of CUPOOL_FILL.
TARGETS = {"zero": CLEARED_TARGETS, "none": UNCLEARED_TARGETS}
