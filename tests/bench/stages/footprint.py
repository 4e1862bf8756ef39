"""The peak memory and the time of each recorded trace in tests/data, played on the GPU."""

import lzma
from functools import partial

from plan import BARE, CUPOOL, DEVICE_SEGMENT, Bound, Contender, Group, Load, Machine, bare_and_cupool
from sessions import TESTS, Answer, Process, built

TRACES = ["resnet", "transformer", "two-models", "gpt2-training", "gpt2-generation", "fcn", "cupy"]
# No rule was tuned on these.
HELD_OUT_TRACES = ["bert", "detection", "llama", "sparse", "xgboost"]
BOUNDS = [
    Bound(1.2, "peak memory", spare=DEVICE_SEGMENT, required=True),
    Bound(1.2, "peak memory", "uncleared", spare=DEVICE_SEGMENT, required=True),
    # A pool cannot hold less than the program needs, so a lower peak means that the count is wrong.
    Bound(1.01, "peak memory", BARE, [CUPOOL], required=True),
    # It saves nine tenths of the time that a cache with no allowance saves.
    Bound(0.9, rivals=["uncapped"], spare_share_of_bare=0.1),
]


class TracePlayer(Process):
    def turn(self, request: str) -> Answer:
        plain = TESTS / f"data/{request}.csv"
        trace = plain.read_bytes() if plain.exists() else lzma.decompress(plain.with_suffix(".csv.xz").read_bytes())
        (self.launch.folder / "trace.csv").write_bytes(trace)
        return super().turn("trace.csv")


def groups(_: Machine) -> list[Group]:
    player = partial(TracePlayer, built("footprint"))
    contenders = [
        *bare_and_cupool(player),
        Contender("uncleared", player, {"FILL": "none"}),
        Contender("uncapped", player, {"CACHE_LIMIT": "none"}),
    ]
    # A group for each trace, so that each has its own counts of hits and misses.
    return [
        Group(contenders, [Load(name, name, BOUNDS, once=True)], needs_gpu=False) for name in TRACES + HELD_OUT_TRACES
    ]
