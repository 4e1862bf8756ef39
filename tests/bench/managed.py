"""Times managed and stream-ordered memory, bare and under cupool's default settings in turns.

Each figure is the median of the turns, with their quartiles, and a ratio is the median of the rounds' ratios.
It exits with 1 if a target is missed, a byte is wrong, or a worker crashes or hangs.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from common import KIB, MIB, order_of_round, parse_with_rounds, skip, speedup_of, wait_for
from managed_plan import LOADS, PEAK_RATIO, PEAK_SPARE, Load
from workers import Worker, WorkerError, python_worker, summarise

# The simulated driver's kernels run on the host. This is still more than a page.
LARGEST_SIMULATED = 4 * MIB
ROW = "{:24}{:>32}  {:>9} {:<32}{:>8}{:>8}  {}"
HEADER = ROW.format("load", "cupool", "rival", "", "ratio", "target", "verdict")


@dataclass(frozen=True)
class Comparison:
    label: str
    rival: str
    unit: str
    cupool: dict[str, float]
    theirs: dict[str, float]
    ratio: float  # The rival's figure over cupool's, so more is better.
    target: float | None

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target

    def row(self) -> str:
        ours, theirs = (
            "{median:.1f} {unit} ({p25:.1f}-{p75:.1f})".format(unit=self.unit, **figure)
            for figure in (self.cupool, self.theirs)
        )
        target, verdict = (f"{self.target:.3g}x", "MISSED" if self.missed else "met") if self.target else ("", "")
        return ROW.format(self.label, ours, self.rival, theirs, f"{self.ratio:.3f}x", target, verdict)


def compare(label: str, unit: str, samples: dict[str, list[float]], rival: str, target: float | None) -> Comparison:
    ratio = speedup_of(samples["cupool"], samples[rival])
    return Comparison(label, rival, unit, summarise(samples["cupool"]), summarise(samples[rival]), ratio, target)


def take_turns(workers: dict[str, Worker], request: str, rounds: int) -> dict[str, list[float]]:
    """Each turn's mean, so that a cost that comes only now and then counts too."""
    means: dict[str, list[float]] = {name: [] for name in workers}
    for number in range(rounds):
        answers = {name: workers[name].ask(request) for name in order_of_round(number, workers)}
        results = {name: answer["result"] for name, answer in answers.items()}
        # CuPy gives its numbers. A native load gives a count of failed checks.
        wanted = results["bare"] if request == "cupy" else 0
        if any(result != wanted for result in results.values()):
            raise WorkerError(f"wrong bytes in {request}: {results}")
        for name, answer in answers.items():
            means[name].append(statistics.fmean(answer["samples"]))
    return means


def compare_peaks(peak_bytes: dict[str, list[float]], size: int) -> Iterator[Comparison]:
    peaks = {name: [each[0] / MIB] for name, each in peak_bytes.items()}
    # The solution alone takes this much, and a blind gauge must not pass.
    if min(peaks.values())[0] < size / MIB:
        raise WorkerError(f"the card's free memory does not show managed pages: {peaks} MiB")
    bare = peaks["bare"][0]
    yield compare("solver peak", "MiB", peaks, "bare", bare / (bare * PEAK_RATIO + PEAK_SPARE / MIB))
    if "RMM" in peaks:
        yield compare("solver peak", "MiB", peaks, "RMM", None)


def label_of(name: str, size: int) -> str:
    unit, suffix = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{name} {size // unit} {suffix}" if size else name


def measure(name: str, load: Load, workers: dict[str, Worker], arguments: argparse.Namespace) -> Iterator[Comparison]:
    size = min(load.size, LARGEST_SIMULATED) if arguments.simulated else load.size
    peak_bytes = take_turns(workers, f"solver-memory {size}", 1) if name == "solver" else None
    # The first turn is left out: cupool keeps a large block only once it has been asked for again.
    turns = take_turns(workers, f"{name} {size}" if size else name, 1 + arguments.rounds)
    samples = {contender: means[1:] for contender, means in turns.items()}
    for rival, speedup in load.speedups.items():
        if rival in samples:
            yield compare(label_of(name, load.size), "us", samples, rival, speedup)
    if peak_bytes:
        yield from compare_peaks(peak_bytes, size)


def commands_for(name: str, arguments: argparse.Namespace) -> dict[str, list[str]]:
    """The contenders that can run here. It says which cannot."""
    programs = arguments.build.resolve() / "tests"
    if name == "cupy":
        if arguments.simulated or not importlib.util.find_spec("cupy"):
            print("cupy: left out, since CuPy cannot run here")
            return {}
        suffixes = {"bare": "", "cupool": "", "own pool": "-pool", "own+wait": "-waiting-pool"}
        return {contender: [*python_worker(), f"cupy-managed{suffix}"] for contender, suffix in suffixes.items()}
    commands = dict.fromkeys(("bare", "cupool"), [str(programs / "bench_managed")])
    if name == "solver":
        if not arguments.simulated and (programs / "bench_managed_rmm").exists():
            return commands | {"RMM": [str(programs / "bench_managed_rmm")]}
        print("solver: RMM is left out, since it cannot run here")
    return commands


def environment_for(arguments: argparse.Namespace) -> dict[str, str]:
    """Without the caller's settings, since the targets are for the defaults."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("CUPOOL_", "LD_PRELOAD"))}
    return inherited | (
        {"LD_LIBRARY_PATH": str(arguments.build.resolve() / "tests/sim")} if arguments.simulated else {}
    )


def run_loads(name: str, arguments: argparse.Namespace) -> Iterator[Comparison]:
    library, environment = arguments.build.resolve() / "libcupool.so", environment_for(arguments)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        workers: dict[str, Worker] = {}
        for contender, command in commands_for(name, arguments).items():
            report = Path(folder, contender, "report.json")
            worker = Worker(command, environment, library if contender == "cupool" else None, report, arguments.timeout)
            # Last first: one that a failure leaves behind is killed, and has left the card before the next load.
            running.callback(wait_for, worker.process, arguments.timeout)
            running.callback(worker.process.kill)
            workers[contender] = worker
        if any(worker.ask(None) is None for worker in workers.values()):
            raise WorkerError("a worker found no GPU")
        # The main threads take turns on one core, so that no contender gets a faster one.
        for worker in workers.values():
            os.sched_setaffinity(worker.process.pid, {max(os.sched_getaffinity(0))})
        for load in LOADS[name] if workers else []:
            yield from measure(name, load, workers, arguments)
        for worker in workers.values():
            worker.finish()


def has_gpu(arguments: argparse.Namespace) -> bool:
    """Asks the driver in another process, so that this one holds nothing of the card."""
    probe = [sys.executable, "-c", "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"]
    result = subprocess.run(probe, env=environment_for(arguments), capture_output=True, timeout=arguments.timeout)
    return result.returncode == 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, help="where the figures go; managed.json in the build by default")
    parser.add_argument("--only", action="append", choices=LOADS, metavar="NAME", help=f"of {', '.join(LOADS)}")
    parser.add_argument("--rounds", type=int, default=9, help="turns of each contender at each load")
    parser.add_argument("--timeout", type=float, default=30, help="seconds after which a silent worker counts as hung")
    parser.add_argument("--simulated", action="store_true", help="on the simulated driver, where times fail nothing")
    return parse_with_rounds(parser)


def main() -> int:
    arguments = parse_arguments()
    if not has_gpu(arguments):
        skip()
    started = time.monotonic()
    comparisons: list[Comparison] = []
    failed = []
    print(HEADER)
    for name in arguments.only or LOADS:
        try:
            for comparison in run_loads(name, arguments):
                comparisons.append(comparison)
                print(comparison.row(), flush=True)
        except (WorkerError, OSError) as error:
            failed.append(name)
            print(f"{name:24}FAILED: {error}", flush=True)
        # After each load, so that a run that is cut short leaves its figures.
        figures = json.dumps([asdict(each) for each in comparisons], indent=1)
        (arguments.json or arguments.build / "managed.json").write_text(figures + "\n")
    missed = sum(each.missed for each in comparisons)
    elapsed = time.monotonic() - started
    print(f"{len(comparisons)} comparisons in {elapsed:.0f} s; missed: {missed}; failed: {' '.join(failed) or 'none'}")
    return 1 if failed or (missed and not arguments.simulated) else 0


if __name__ == "__main__":
    sys.exit(main())
