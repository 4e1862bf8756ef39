"""What cupool costs on the CPU: its hooks over the simulated driver, and the pool alone. It needs no GPU."""

from functools import partial

from plan import Contender, Group, Load, Machine, bare_and_cupool
from sessions import Worker, built

# The simulated driver does next to nothing in a launch, so only the added time means anything, and no ratio.
HOOK_LOADS = ["launch-by-name", "launch-looked-up", "process-start"]
LIVE_BLOCKS = [1000, 10_000, 100_000, 1_000_000]


def groups(_: Machine) -> list[Group]:
    hooks = bare_and_cupool(partial(Worker, built("bench_hooks")))
    pool = [Contender("the pool alone", partial(Worker, built("bench_core")))]
    requests = [f"{kind} {count}" for count in LIVE_BLOCKS for kind in ("pair-among", "churn-among")]
    requests += [f"report-pause-among {LIVE_BLOCKS[-1]}", "large-pair", "replayed-event"]
    return [
        Group(
            hooks, [Load(name, name, times=[]) for name in HOOK_LOADS], rounds=5, needs_gpu=False, always_simulated=True
        ),
        Group(pool, [Load(each.replace(" ", "-"), each) for each in requests], needs_gpu=False, always_simulated=True),
    ]
