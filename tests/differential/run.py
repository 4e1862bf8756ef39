"""Generates CUDA programs, runs each bare and under cupool, and shrinks those whose results differ."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from comparison import Comparison, Difference, Driver, NoGpu, Outcome
from generator import generate
from model import Model, Step, defined_part
from ordering import Undefined
from program import from_text
from shrinking import Shrinker

# Copies are staged on a machine with no idle core too, and the simulated driver's own copy is the slower one.
SIMULATED_STAGING = {"CUPOOL_COPY_THREADS": "2", "SIM_PAGEABLE_US": "10000"}
# A stored program may hold a race, which does not show in every run.
REPLAYS = 3


@dataclass(frozen=True)
class Program:
    name: str
    steps: list[Step]

    def needs_the_whole_card(self) -> bool:
        return any(step.operation.verb == "crowd" for step in self.steps)


def read_program(path: Path) -> Program:
    try:
        operations = from_text(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    model = Model()
    for each in operations:
        try:
            model.accept(each)
        except (Undefined, ValueError, ZeroDivisionError) as reason:
            raise SystemExit(f"{path}: the result of `{each}` is not defined: {reason}") from None
    if not operations:
        raise SystemExit(f"{path} has no operations")
    return Program(path.stem, defined_part(operations))


def annotated(steps: list[Step], difference: Difference, comparison: Comparison) -> str:
    lines = [str(step.operation) for step in steps] + [""]
    remark = f"{comparison.reference.name}: {difference.expected}; {comparison.subject.name}: {difference.seen}"
    lines[difference.position] += f"  # {' '.join(remark.split())}"
    return "\n".join(lines).strip() + "\n"


def comparison_for(arguments: argparse.Namespace) -> Comparison:
    build = arguments.build.resolve()
    library = (arguments.library or build / "libcupool.so").resolve()
    for path in (build / "tests/interpreter", library):
        if not path.is_file():
            raise SystemExit(f"there is no {path}")

    def driver(name: str, variables: dict[str, str]) -> Driver:
        return Driver(name, build / "tests/interpreter", variables, arguments.patience)

    simulator = {"LD_LIBRARY_PATH": str(build / "tests/sim")}
    preloaded = {"LD_PRELOAD": str(library), "CUPOOL_STRICT": "on"}
    if arguments.check_simulator:
        return Comparison(driver("bare", {}), driver("simulated", simulator), compares_new_blocks=False)
    if arguments.simulated:
        return Comparison(driver("bare", simulator), driver("cupool", simulator | preloaded | SIMULATED_STAGING))
    return Comparison(driver("bare", {}), driver("cupool", preloaded))


def outcomes(comparison: Comparison, arguments: argparse.Namespace) -> Iterator[tuple[Program, Outcome]]:
    for program in [read_program(path) for path in arguments.files]:
        yield program, comparison.compare(program.steps, REPLAYS)
    seeds = range(arguments.first_seed, arguments.first_seed + (0 if arguments.files else arguments.programs))
    deadline = time.monotonic() + arguments.seconds

    def compare(program: Program) -> list[tuple[Program, Outcome]]:
        return [(program, comparison.compare(program.steps))] if time.monotonic() < deadline else []

    # Long enough that few jobs wait for the last program of a group.
    group_size = 8 * arguments.jobs
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for start in range(0, len(seeds), group_size):
            if time.monotonic() > deadline:
                return
            group = [Program(f"seed-{n}", defined_part(generate(n))) for n in seeds[start : start + group_size]]
            alone = [each for each in group if each.needs_the_whole_card() and not arguments.simulated]
            together = list(pool.map(compare, [each for each in group if each not in alone]))
            for results in [*together, *map(compare, alone)]:
                yield from results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--library", type=Path, help="the libcupool.so to test, if not the build's")
    drivers = parser.add_mutually_exclusive_group()
    drivers.add_argument("--simulated", action="store_true", help="use the simulated driver instead of a GPU")
    drivers.add_argument("--check-simulator", action="store_true", help="test the simulated driver against the GPU")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--programs", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this time")
    parser.add_argument("--jobs", type=int, default=2, help="programs that run at once")
    parser.add_argument("--patience", type=int, default=10, help="seconds after which an operation counts as stuck")
    parser.add_argument("--shrink", type=float, default=120, help="seconds to spend on shrinking each failure")
    parser.add_argument("--save", type=Path, help="a folder for the failing programs")
    parser.add_argument("files", nargs="*", type=Path, help="programs to replay instead of generated ones")
    arguments = parser.parse_args()
    if min(arguments.jobs, arguments.patience) < 1:
        parser.error("--jobs and --patience must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    comparison = comparison_for(arguments)
    totals = Counter({"programs": 0, "operations": 0, "differences": 0, "unusable": 0})
    for program, outcome in outcomes(comparison, arguments):
        totals.update(outcome.counts)
        if outcome.unusable:
            print(f"{program.name} does not finish bare: {outcome.unusable}", flush=True)
            totals.update(unusable=1)
            continue
        totals.update(programs=1, operations=len(program.steps), differences=int(bool(outcome.difference)))
        if outcome.difference:
            shrinker = Shrinker(comparison, program.steps, outcome.difference, arguments.shrink)
            text = annotated(*shrinker.shrink(), comparison)
            print(f"{program.name} differs:\n{text}", flush=True)
            if arguments.save:
                arguments.save.mkdir(parents=True, exist_ok=True)
                (arguments.save / f"{program.name}.txt").write_text(text)
    print(", ".join(f"{count} {name}" for name, count in totals.items()) + " (simulated)" * arguments.simulated)
    if totals["programs"] <= totals["unusable"]:
        sys.exit("too few programs were compared")
    sys.exit(totals["differences"] != 0)


if __name__ == "__main__":
    try:
        main()
    except NoGpu:
        print("skipped: there is no GPU")
