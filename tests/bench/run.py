"""Runs the benchmark side by side on one GPU, prints each target's ratio and writes the figures as JSON."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from plan import GROUPS, ONCE, RELEASED_RATIO, TARGETS, TWIN, Contender, Group
from workers import Worker, python_worker, summarise

Figures = dict[str, dict[str, dict[str, float]]]


def start_worker(group: Group, contender: Contender, build: Path, library: Path, report: Path) -> Worker:
    command = (python_worker() if group.python else [str(build / "tests/bench_loads")]) + [contender.argument]
    environment = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", **os.environ, **contender.environment}
    if not contender.preloaded:
        return Worker(command, environment, None, report)
    # Waiting for its turn must not cost a worker its cache.
    return Worker(command, environment | {"CUPOOL_IDLE_RELEASE": "1h"}, library, report)


def measure(load: str, workers: dict[str, Worker], rounds: int) -> dict[str, dict[str, float]]:
    samples: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(1 if load in ONCE else rounds):
        answers = {name: worker.ask(load) for name, worker in workers.items()}
        if len({json.dumps(answer["result"]) for answer in answers.values()}) != 1:
            raise SystemExit(
                f"{load}: results differ: { {name: answer['result'] for name, answer in answers.items()} }"
            )
        for name, answer in answers.items():
            samples[name] += answer["samples"]
    return {name: summarise(values) for name, values in samples.items()}


def run_sitting(group: Group, sitting: list[str], arguments: argparse.Namespace, figures: Figures) -> dict[str, Any]:
    """Starts those contenders, and their twins if there is a released library, and runs the loads in turns."""
    build = arguments.build.resolve()
    loads = {load: names for load, names in group.loads.items() if not arguments.loads or load in arguments.loads}
    libraries = {}
    for name in sitting:
        if any(name in names for names in loads.values()):
            libraries[name] = build / "libcupool.so"
            if arguments.released and group.contenders[name].preloaded:
                libraries[name + TWIN] = arguments.released.resolve()
    with tempfile.TemporaryDirectory() as folder:
        # A folder each, since twins would write the same trace.
        started = {
            name: start_worker(
                group, group.contenders[name.removesuffix(TWIN)], build, library, Path(folder, str(number), "r.json")
            )
            for number, (name, library) in enumerate(libraries.items())
        }
        workers = {name: worker for name, worker in started.items() if worker.ask(None) is not None}
        for load, names in loads.items():
            taking_part = {name: worker for name, worker in workers.items() if name.removesuffix(TWIN) in names}
            measured = measure(load, taking_part, rounds_for(group, arguments)) if taking_part else {}
            figures.setdefault(load, {}).update(measured)
            row = ", ".join(f"{name} {figure['median']:.4g}" for name, figure in measured.items())
            print(f"{load} (us): {row}", flush=True)
        return {name: worker.finish() for name, worker in workers.items()}


def rounds_for(group: Group, arguments: argparse.Namespace) -> int:
    return int(arguments.rounds or (arguments.released and group.twin_rounds) or group.rounds)


def run_group(group: Group, arguments: argparse.Namespace, figures: Figures) -> dict[str, Any]:
    sittings = group.twin_sittings if arguments.released and group.twin_sittings else [list(group.contenders)]
    pools: dict[str, Any] = {}
    for sitting in sittings:
        pools |= run_sitting(group, sitting, arguments, figures)
    return pools


def print_against_released(figures: Figures) -> None:
    for load, contenders in figures.items():
        for name, figure in contenders.items():
            if twin := contenders.get(name + TWIN):
                ratio = figure["median"] / twin["median"]
                verdict = "met" if ratio <= RELEASED_RATIO else "MISSED"
                print(f"{verdict:7}{load}, {name}: {ratio:.3f}x the released time (at most {RELEASED_RATIO}x)")


def print_targets(figures: Figures, fill: str) -> None:
    for target in TARGETS[fill]:
        rivals = figures.get(target.rival_load or target.load, {})
        times = {name: rivals[name]["median"] for name in target.rivals if name in rivals}
        if not times or target.load not in figures:
            continue
        rival = min(times, key=times.__getitem__)
        speedup = times[rival] / figures[target.load][target.contender]["median"]
        verdict = "met" if speedup >= target.speedup else "MISSED"
        against = f"{rival} {target.rival_load}".strip()
        print(f"{verdict:7}{target.load}, {target.contender}: {speedup:.3f}x {against} (target {target.speedup:.3g}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, default=Path("build/benchmark.json"))
    parser.add_argument("--released", type=Path, help="another libcupool.so, to time each preloaded contender against")
    parser.add_argument("--fill", choices=TARGETS, default="zero", help="CUPOOL_FILL, for all contenders but fast")
    parser.add_argument("--group", action="append", choices=GROUPS, help="a group to run; all by default")
    parser.add_argument("--rounds", type=int, help="turns of each contender at each load, instead of the group's own")
    parser.add_argument("loads", nargs="*", help="loads to run; all by default")
    arguments = parser.parse_args()
    if arguments.released and not arguments.released.is_file():
        parser.error(f"there is no {arguments.released}")
    os.environ["CUPOOL_FILL"] = arguments.fill
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    card = subprocess.run(query, check=True, capture_output=True, text=True).stdout.splitlines()[0]
    print(card)
    figures: Figures = {}
    pools: dict[str, Any] = {}
    results = {"card": card, "fill": arguments.fill, "unit": "microseconds", "figures": figures, "pools": pools}
    for name, group in GROUPS.items():
        if name in (arguments.group or GROUPS) and (not arguments.loads or group.loads.keys() & set(arguments.loads)):
            pools[name] = run_group(group, arguments, figures)
            # After each group, so that a run which is cut short keeps its figures.
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print_targets(figures, arguments.fill)
    print_against_released(figures)


if __name__ == "__main__":
    main()
