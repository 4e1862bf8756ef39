"""Runs the benchmark side by side on one GPU, prints each target's ratio and writes the figures as JSON."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from plan import GROUPS, ONCE, TARGETS, Contender, Group

Figures = dict[str, dict[str, dict[str, float]]]
EXIT_SKIPPED = 77


class Worker:
    def __init__(self, group: Group, contender: Contender, build: Path, report: Path) -> None:
        script = [sys.executable, str(Path(__file__).resolve().with_name("worker.py"))]
        # Waiting for its turn must not cost a worker its cache.
        preload = {"LD_PRELOAD": str(build / "libcupool.so"), "CUPOOL_REPORT": str(report), "CUPOOL_IDLE_RELEASE": "1h"}
        environment = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", **os.environ, **contender.environment}
        self.report = report if contender.preloaded else None
        self.process = subprocess.Popen(
            (script if group.python else [str(build / "tests/bench_loads")]) + [contender.argument],
            env=environment | (preload if contender.preloaded else {}),
            cwd=report.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, load: str | None) -> Any:
        assert self.process.stdin and self.process.stdout
        if load:
            print(load, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line and self.process.wait() != EXIT_SKIPPED:
            raise SystemExit(f"{self.process.args!r} ended with status {self.process.returncode}")
        return json.loads(line) if line else None

    def finish(self) -> dict[str, Any]:
        self.process.communicate()
        if not self.report:
            return {}
        report = json.loads(self.report.read_text())
        if not report["consistency"]["ok"] or not report["pools"]:
            raise SystemExit(f"{self.process.args!r} was not pooled, or is inconsistent")
        keys = ("hits", "misses", "peak_occupied_bytes", "peak_reserved_bytes", "waits_because")
        return {key: report["pools"][0][key] for key in keys}


def summarise(samples: list[float]) -> dict[str, float]:
    ordered = sorted(samples)
    shares = {"p25": 0.25, "p75": 0.75, "p99": 0.99}
    return {"median": statistics.median(ordered)} | {
        name: ordered[int(share * len(ordered))] for name, share in shares.items()
    }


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


def run_group(group: Group, build: Path, only: list[str], figures: Figures) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        started = {
            name: Worker(group, contender, build, Path(folder, f"{number}.json"))
            for number, (name, contender) in enumerate(group.contenders.items())
        }
        workers = {name: worker for name, worker in started.items() if worker.ask(None) is not None}
        used = set()
        for load, names in group.loads.items():
            if only and load not in only:
                continue
            used |= set(names)
            figures[load] = measure(load, {name: workers[name] for name in names if name in workers}, group.rounds)
            row = ", ".join(f"{name} {figure['median']:.4g}" for name, figure in figures[load].items())
            print(f"{load} (us): {row}", flush=True)
        for name in workers.keys() - used:
            workers[name].report = None
        return {name: worker.finish() for name, worker in workers.items()}


def print_targets(figures: Figures) -> None:
    for target in TARGETS:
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
    parser.add_argument("loads", nargs="*", help="loads to run; all by default")
    arguments = parser.parse_args()
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    card = subprocess.run(query, check=True, capture_output=True, text=True).stdout.splitlines()[0]
    print(card)
    figures: Figures = {}
    pools = {
        name: run_group(group, arguments.build.resolve(), arguments.loads, figures)
        for name, group in GROUPS.items()
        if not arguments.loads or group.loads.keys() & set(arguments.loads)
    }
    results = {"card": card, "unit": "microseconds", "figures": figures, "pools": pools}
    arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print_targets(figures)


if __name__ == "__main__":
    main()
