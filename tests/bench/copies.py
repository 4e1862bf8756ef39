"""Times pageable copies and first pinning, bare and preloaded in turns. It fails only where the bytes differ.

A time is the median of the turns, and a ratio is the median of the rounds' ratios.
"""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from common import GIB, KIB, MIB, order_of_round, parse_with_rounds, skip, speedup_of
from plan import FAST
from workers import Worker

NEVER_SLOWER = 0.95
# Nanoseconds to the device and from it, or of the two steps that ONCE names.
Times = tuple[float, float]
# Each contender's turns.
Turns = dict[str, list[Times]]
# These kinds are about a first time, so they have one round.
ONCE = {"pin-cached": ("pin", "fork"), "pin-live": ("pin", "fork"), "loader": ("epoch 1", "epoch 2")}


@dataclass(frozen=True)
class Load:
    kind: str
    size: int
    speedup: float = NEVER_SLOWER  # The target, against bare.
    milliseconds: int = 15  # For each direction in each round.


@dataclass(frozen=True)
class Group:
    loads: list[Load]
    framework: str | None = None
    processes: int = 1
    one_core: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    most_rounds: int = sys.maxsize  # For loads whose turn takes seconds.


SMALL = [8, 4 * KIB, 256 * KIB, MIB, 2 * MIB]
GROUPS = {
    "native": Group(
        [Load("cold", size) for size in SMALL]
        + [Load("cold", 4 * MIB, 1.8), Load("cold", 16 * MIB, 3), Load("cold", 256 * MIB), Load("pinned", 256 * MIB)]
        + [Load("hot", size) for size in [*SMALL, 4 * MIB, 16 * MIB]]
        + [Load("fresh", 4 * MIB), Load("fresh", 256 * MIB, 5), Load("rows", 64 * MIB), Load("handled", 64 * MIB)]
        + [Load(kind, size) for kind in ("queued", "on-device") for size in (128 * KIB, 2 * MIB)]
    ),
    "one-core": Group([Load("hot", 2 * MIB), Load("cold", 4 * MIB), Load("cold", 64 * MIB)], one_core=True),
    "16-processes": Group(
        [Load("cold", size, milliseconds=100) for size in (4 * MIB, 32 * MIB)], processes=16, most_rounds=7
    ),
    "torch": Group([Load("weights", GIB, 3)], "torch", most_rounds=5),
    **{name: Group([Load("array", 16 * MIB), Load("array", 256 * MIB)], name) for name in ("cupy", "numba", "jax")},
    **{
        f"pin-{name}": Group([Load("pin-cached", GIB), Load("pin-live", 2 * GIB)], settings=settings)
        for name, settings in {"fast": FAST, "huge": {"CUPOOL_PINNED_BACKING": "huge"}}.items()
    },
    "pin-one-core": Group([Load("pin-live", 256 * MIB)], one_core=True),
    "loader": Group([Load("loader", 64 * MIB)], "torch", settings=FAST),
}


class Workers:
    """The processes of one contender, which all run each load at once."""

    def __init__(self, group: Group, build: Path, preloaded: bool, folder: Path) -> None:
        script = [sys.executable, str(Path(__file__).resolve().with_name("copy_worker.py")), str(group.framework)]
        command = script if group.framework else [str(build / "tests/bench_copies")]
        pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if group.one_core else []
        # Two JAX processes share the card.
        environment = {**os.environ, "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2", **group.settings}
        library = build / "libcupool.so" if preloaded else None
        self.all = [
            Worker(pinned + command, environment, library, folder / f"{preloaded}-{number}/report.json")
            for number in range(group.processes)
        ]

    def run(self, load: Load) -> tuple[Times, set[int]]:
        """The times as if one process made all the copies, and the checksums."""
        for worker in self.all:
            worker.send(f"{load.kind} {load.size} {load.milliseconds}")
        answers = [worker.ask(None) for worker in self.all]
        there, back = (1000 / sum(1 / answer["samples"][way] for answer in answers) for way in (0, 1))
        return (there, back), {answer["result"] for answer in answers}


def measure(load: Load, contenders: dict[str, Workers], rounds: int) -> Turns:
    turns: Turns = {name: [] for name in contenders}
    checksums: set[int] = set()
    for number in range(1 if load.kind in ONCE else rounds):
        for name in order_of_round(number, contenders):
            times, seen = contenders[name].run(load)
            turns[name].append(times)
            checksums |= seen
    if len(checksums) != 1:
        raise SystemExit(f"{load}: the bytes differ")
    return turns


def cell(load: Load, turns: Turns, way: int) -> str:
    bare, cupool = ([times[way] for times in turns[name]] for name in ("bare", "cupool"))
    if load.kind in ONCE:
        return f"{ONCE[load.kind][way]} {cupool[0] / 1e6:.4g}/{bare[0] / 1e6:.4g} ms"
    # Only the destination of a fresh copy is untouched.
    target = NEVER_SLOWER if (load.kind, way) == ("fresh", 0) else load.speedup
    speeds = f"{load.size / statistics.median(cupool):.3g}/{load.size / statistics.median(bare):.3g} GB/s"
    speedup = speedup_of(cupool, bare)
    return f"{('to', 'from')[way]} {speeds:>22} {speedup:5.2f}x {'met' if speedup >= target else 'MISSED':6}"


def run_group(name: str, group: Group, arguments: argparse.Namespace) -> dict[str, Turns]:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        build = arguments.build.resolve()
        contenders = {who: Workers(group, build, who == "cupool", Path(folder)) for who in ("bare", "cupool")}
        everyone = [worker for workers in contenders.values() for worker in workers.all]
        if any(worker.ask(None) is None for worker in everyone):
            skip()
        for load in group.loads:
            label = f"{name} {load.kind} {load.size}"
            results[label] = measure(load, contenders, min(arguments.rounds, group.most_rounds))
            print(f"{label:28}{cell(load, results[label], 0)}  {cell(load, results[label], 1)}", flush=True)
        for worker in everyone:
            worker.stop()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, default=Path("build/copies.json"))
    parser.add_argument("--rounds", type=int, default=15, help="turns of each contender at each load")
    parser.add_argument("--group", action="append", choices=GROUPS, help="a group to run; all by default")
    arguments = parse_with_rounds(parser)
    groups = {
        name: group
        for name, group in GROUPS.items()
        if name in (arguments.group or GROUPS) and (not group.framework or importlib.util.find_spec(group.framework))
    }
    results: dict[str, Turns] = {}
    print("cupool/bare")
    for name, group in groups.items():
        results |= run_group(name, group, arguments)
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
