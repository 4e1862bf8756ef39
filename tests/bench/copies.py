"""Times pageable copies and first pinning, bare and preloaded in turns. It fails only where the bytes differ."""

import argparse
import importlib.util
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from common import GIB, KIB, MIB, skip
from workers import Worker

NEVER_SLOWER = 0.95
# Nanoseconds to the device and from it; or of pinning, and of a fork.
Times = tuple[float, float]


@dataclass(frozen=True)
class Load:
    kind: str
    size: int
    speedup: float = NEVER_SLOWER  # The target, against bare.
    milliseconds: int = 40  # For each direction in each round.


@dataclass(frozen=True)
class Group:
    loads: list[Load]
    framework: str | None = None
    processes: int = 1
    one_core: bool = False
    settings: dict[str, str] = field(default_factory=dict)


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
    "16-processes": Group([Load("cold", size, milliseconds=150) for size in (4 * MIB, 32 * MIB)], processes=16),
    "torch": Group([Load("weights", GIB, 3)], "torch"),
    **{name: Group([Load("array", 16 * MIB), Load("array", 256 * MIB)], name) for name in ("cupy", "numba", "jax")},
    **{
        f"pin-{name}": Group(
            [Load("pin-cached", GIB, 0), Load("pin-live", 2 * GIB, 0)], settings={"CUPOOL_PINNED_BACKING": name}
        )
        for name in ("shared", "huge")
    },
    "pin-one-core": Group([Load("pin-live", 256 * MIB, 0)], one_core=True),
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


def measure(load: Load, contenders: dict[str, Workers], rounds: int) -> dict[str, Times]:
    samples: dict[str, list[Times]] = {name: [] for name in contenders}
    checksums: set[int] = set()
    for _ in range(1 if load.kind.startswith("pin-") else rounds):
        for name, workers in contenders.items():
            times, seen = workers.run(load)
            samples[name].append(times)
            checksums |= seen
    if len(checksums) != 1:
        raise SystemExit(f"{load}: the bytes differ")
    return {
        name: (statistics.median(each[0] for each in times), statistics.median(each[1] for each in times))
        for name, times in samples.items()
    }


def row(load: Load, figures: dict[str, Times]) -> str:
    cells = []
    for way, (bare, cupool) in enumerate(zip(figures["bare"], figures["cupool"], strict=True)):
        if load.kind.startswith("pin-"):
            cells.append(f"{('pin', 'fork')[way]} {cupool / 1e6:.4g}/{bare / 1e6:.4g} ms")
            continue
        # Only the destination of a fresh copy is untouched.
        target = NEVER_SLOWER if (load.kind, way) == ("fresh", 0) else load.speedup
        speeds = f"{load.size / cupool:.3g}/{load.size / bare:.3g} GB/s"
        verdict = "met" if bare / cupool >= target else "MISSED"
        cells.append(f"{('to', 'from')[way]} {speeds:>22} {bare / cupool:5.2f}x {verdict:6}")
    return "  ".join(cells)


def run_group(name: str, group: Group, arguments: argparse.Namespace) -> dict[str, dict[str, Times]]:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        build = arguments.build.resolve()
        contenders = {who: Workers(group, build, who == "cupool", Path(folder)) for who in ("bare", "cupool")}
        everyone = [worker for workers in contenders.values() for worker in workers.all]
        if any(worker.ask(None) is None for worker in everyone):
            skip()
        for load in group.loads:
            label = f"{name} {load.kind} {load.size}"
            results[label] = measure(load, contenders, arguments.rounds)
            print(f"{label:28}{row(load, results[label])}", flush=True)
        for worker in everyone:
            worker.stop()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, default=Path("build/copies.json"))
    parser.add_argument("--rounds", type=int, default=5, help="turns of each contender; the median counts")
    parser.add_argument("--group", action="append", choices=GROUPS, help="a group to run; all by default")
    arguments = parser.parse_args()
    groups = {
        name: group
        for name, group in GROUPS.items()
        if name in (arguments.group or GROUPS) and (not group.framework or importlib.util.find_spec(group.framework))
    }
    results: dict[str, dict[str, Times]] = {}
    print("cupool/bare")
    for name, group in groups.items():
        results |= run_group(name, group, arguments)
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
