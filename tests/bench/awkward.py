"""Runs the awkward loads bare and preloaded, and prints cupool's figures beside the driver's.

It fails only where cupool gives another result, crashes or hangs. A missed target is printed, no more.
"""

import argparse
import fnmatch
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from awkward_targets import missed_targets
from common import EXIT_SKIPPED, MIB, order_of_round, parse_with_rounds, skip, wait_for

# What a load printed, or {"error": why it printed nothing}.
Figures = dict[str, Any]
MEDIAN_OVER_ROUNDS = ("seconds", "process_seconds", "worst_launch_ms", "peak_bytes", "final_bytes")
ROW = "{:23}{:>19}{:>9}{:>14}{:>14}{:>14}  {}"
HEADER = ROW.format("cupool/bare", "time", "ratio", "launch, ms", "peak, MiB", "final, MiB", "verdict")


@dataclass(frozen=True)
class Suite:
    program: Path
    environment: dict[str, str]
    timeout: float

    def loads(self, simulated: bool) -> list[str]:
        listing = subprocess.run([self.program, "--list"], env=self.environment, capture_output=True, text=True)
        if listing.returncode != 0 and "libcuda.so" in listing.stderr:
            skip()
        if listing.returncode != 0:
            raise SystemExit(listing.stderr)
        return [name for name, needs in map(str.split, listing.stdout.splitlines()) if needs == "any" or not simulated]

    def run(self, load: str, library: Path | None) -> Figures:
        started = time.monotonic()
        # Files, because a pipe would stay open for as long as a load's stuck child lives.
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as messages:
            process = subprocess.Popen(
                [self.program, load],
                env=self.environment | ({"LD_PRELOAD": str(library)} if library else {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=messages,
            )
            status = wait_for(process, self.timeout)
            if status is None:
                process.kill()
                wait_for(process, self.timeout)
                return {"error": f"hung for {self.timeout:g} s"}
            output.seek(0)
            messages.seek(0)
            line, stderr = output.read(), messages.read().strip()
        if status == EXIT_SKIPPED:
            skip()
        if status != 0:
            ending = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
            return {"error": f"{ending} {stderr[-200:]}".strip()}
        try:
            figures: Figures = json.loads(line)
        except ValueError:
            return {"error": f"printed {line[:200]!r}"}
        if figures.pop("preloaded") != bool(library):
            return {"error": f"ran without {library}" if library else "ran with cupool"}
        return figures | {"process_seconds": time.monotonic() - started, "stderr": stderr}


def combine(rounds: list[Figures]) -> Figures:
    """The median of each figure, and every result that was seen. One failed round fails them all."""
    for figures in rounds:
        if "error" in figures:
            return figures
    first = rounds[0]
    medians = {key: statistics.median(each[key] for each in rounds) for key in MEDIAN_OVER_ROUNDS if key in first}
    operations = {
        name: statistics.median(each["operation_seconds"][name] for each in rounds)
        for name in first["operation_seconds"]
    }
    result = " or ".join(sorted({each["result"] for each in rounds}))
    return first | medians | {"operation_seconds": operations, "result": result}


def measure(suite: Suite, load: str, libraries: dict[str, Path | None], rounds: int) -> dict[str, Figures]:
    runs: dict[str, list[Figures]] = {name: [] for name in libraries}
    for number in range(rounds):
        for name in order_of_round(number, libraries):
            if not any("error" in figures for figures in runs[name]):
                runs[name].append(suite.run(load, libraries[name]))
    return {name: combine(figures) for name, figures in runs.items()}


def difference(figures: Figures, bare: Figures) -> str | None:
    if "error" in figures:
        return str(figures["error"])
    return f"[{figures['result']}], but bare [{bare['result']}]" if figures["result"] != bare["result"] else None


def times_side_by_side(seconds: float, bare_seconds: float) -> str:
    scale, unit = (1e3, "ms") if max(seconds, bare_seconds) >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g}/{bare_seconds * scale:.4g} {unit}"


def row(label: str, load: str, figures: Figures, bare: Figures) -> str:
    if "error" in figures:
        return f"{label:23}FAILED: {figures['error']}"

    def beside_bare(key: str, unit: float, digits: int) -> str:
        return f"{figures[key] / unit:.{digits}f}/{bare[key] / unit:.{digits}f}" if key in figures else ""

    missed = missed_targets(load, figures, bare)
    verdict = f"MISSED {', '.join(missed)}" if missed else "met"
    if differs := difference(figures, bare):
        verdict = f"FAILED: {differs}"
    operations = [
        f"{name} {times_side_by_side(seconds, bare['operation_seconds'][name])}"
        for name, seconds in figures["operation_seconds"].items()
    ]
    return ROW.format(
        label,
        times_side_by_side(figures["seconds"], bare["seconds"]),
        f"{figures['seconds'] / bare['seconds']:.3g}",
        beside_bare("worst_launch_ms", 1, 1),
        beside_bare("peak_bytes", MIB, 0),
        beside_bare("final_bytes", MIB, 0),
        "; ".join([verdict, *operations]),
    )


def print_rows(load: str, contenders: dict[str, Figures]) -> None:
    bare = contenders["bare"]
    if "error" in bare:
        print(f"{load:23}NOT COMPARED, since the bare run failed: {bare['error']}", flush=True)
        return
    print(row(load, load, contenders["cupool"], bare), flush=True)
    if "released" in contenders:
        print(row("  released", load, contenders["released"], bare), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, default=Path("build/awkward.json"))
    parser.add_argument("--library", type=Path, help="the libcupool.so to check; the build's by default")
    parser.add_argument("--released", type=Path, help="another libcupool.so to show beside it; it fails nothing")
    parser.add_argument("--rounds", type=int, default=1, help="run each load this often, in turns, and take medians")
    parser.add_argument("--timeout", type=float, default=15, help="seconds after which a run counts as hung")
    parser.add_argument("--simulated", action="store_true", help="run the loads that can on the simulated driver")
    parser.add_argument("loads", nargs="*", help="names, or patterns such as 'grow-*'; all by default")
    return parse_with_rounds(parser)


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"} | {"CUPOOL_REPORT": "off"}
    if arguments.simulated:
        # The size of an H100, which the loads are made for. They touch none of it.
        environment |= {"LD_LIBRARY_PATH": str(build / "tests/sim"), "SIM_CAPACITY_MIB": str(80 * 1024)}
    suite = Suite(build / "tests/awkward", environment, arguments.timeout)
    libraries: dict[str, Path | None] = {
        "bare": None,
        "cupool": (arguments.library or build / "libcupool.so").resolve(),
    }
    if arguments.released:
        libraries["released"] = arguments.released.resolve()
    known = suite.loads(arguments.simulated)
    patterns = arguments.loads or ["*"]
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(known, pattern)]:
        raise SystemExit(f"no load matches {' '.join(unknown)}; there are {' '.join(known)}")

    started = time.monotonic()
    results: dict[str, dict[str, Figures]] = {}
    print(HEADER)
    for load in known:
        if any(fnmatch.fnmatch(load, pattern) for pattern in patterns):
            results[load] = measure(suite, load, libraries, arguments.rounds)
            print_rows(load, results[load])
            # After each load, so that a run that is cut short leaves its figures.
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    compared = {load: each for load, each in results.items() if "error" not in each["bare"]}
    failed = [load for load, each in compared.items() if difference(each["cupool"], each["bare"])]
    elapsed = time.monotonic() - started
    print(f"{len(compared)} of {len(results)} loads compared in {elapsed:.0f} s; failed: {' '.join(failed) or 'none'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
