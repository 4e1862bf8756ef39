"""Times an allocation and its free at every size and in every company, bare and with default settings."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import GIB, KIB, MIB, order_of_round, parse_with_rounds, skip, speedup_of
from workers import Worker

SMALL = [4, 4 * KIB, 64 * KIB, MIB]
SIZES = {
    "device": [*SMALL, 2 * MIB, 16 * MIB, 256 * MIB, 4 * GIB],
    "pinned": [*SMALL, 2 * MIB, 16 * MIB],
    "managed": [*SMALL, 2 * MIB, 16 * MIB, 64 * MIB, 4 * GIB],
    # A blocking copy of pageable memory, which the same company can hold up.
    "upload": [4 * MIB, 16 * MIB],
}
# Alone, beside one small block, among many of its size, beside a thread's kernels, and beside other processes'.
COMPANIES = ["alone", "beside", "among", "kernels", "shared"]
BUSY_PROCESSES = 2
# The time of a whole process varies by more than the difference.
STARTS_PER_ROUND = 7


def print_row(kind: str, company: str, workers: dict[str, Worker], rounds: int) -> None:
    cells = []
    for size in SIZES[kind]:
        times: dict[str, list[float]] = {name: [] for name in workers}
        for number in range(rounds):
            for name in order_of_round(number, workers):
                times[name] += workers[name].ask(f"{kind} {size} {company}")["samples"]
        bare, ours = (statistics.median(times[name]) for name in workers)
        cells.append(f"{size}: {bare:.3g}/{ours:.3g} {speedup_of(times['cupool'], times['bare']):.2f}x")
    print(f"{kind} {company} (bytes: us bare/cupool)", *cells, sep=" | ", flush=True)


def print_short_process(program: str, library: Path, folder: str, rounds: int) -> None:
    environments = {"bare": dict(os.environ), "cupool": os.environ | {"LD_PRELOAD": str(library)}}
    times: dict[str, list[float]] = {name: [] for name in environments}
    for number in range(rounds * STARTS_PER_ROUND):
        for name in order_of_round(number, environments):
            start = time.perf_counter()
            subprocess.run([program, "once"], env=environments[name], cwd=folder, check=True)
            times[name].append(1000 * (time.perf_counter() - start))
    added = statistics.median(ours - bare for ours, bare in zip(times["cupool"], times["bare"], strict=True))
    print(f"a process with one small allocation: {statistics.median(times['bare']):.1f} ms bare, {added:+.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kind", action="append", choices=SIZES, help="all by default")
    parser.add_argument("--company", action="append", choices=COMPANIES, help="all by default")
    arguments = parse_with_rounds(parser)
    program, library = str(arguments.build.resolve() / "tests/bench_pairs"), arguments.build.resolve() / "libcupool.so"
    with tempfile.TemporaryDirectory() as folder:

        def start(name: str, preload: Path | None, *words: str) -> Worker:
            worker = Worker([program, *words], dict(os.environ), preload, Path(folder, name, "r.json"), timeout=60)
            if worker.ask(None) is None:
                skip()
            return worker

        workers = {"bare": start("bare", None), "cupool": start("cupool", library)}
        for company in arguments.company or COMPANIES:
            others = [start(f"busy-{number}", None, "busy") for number in range(BUSY_PROCESSES * (company == "shared"))]
            for kind in arguments.kind or SIZES:
                print_row(kind, company, workers, arguments.rounds)
            for other in others:
                other.stop()
        for worker in workers.values():
            worker.finish()
        print_short_process(program, library, folder, arguments.rounds)


if __name__ == "__main__":
    main()
