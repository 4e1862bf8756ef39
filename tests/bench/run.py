"""Runs the benchmarks: each load bare and under cupool, in turns. docs/benchmarks.md has the method.

It fails on different results, a crash, a hang, a required bound that a repeat misses too, or if nothing was compared.
"""

import argparse
import fnmatch
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path

from outcomes import Outcome, Referee
from output import as_json, as_text
from plan import BARE, CUPOOL, NO_SLOWER, Bound, Contender, Group, Load, Machine
from sessions import EXIT_SKIPPED
from stages import STAGES
from stages.known_losses import KNOWN_LOSSES
from turns import environment_on


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--json", type=Path, help="where the figures go; benchmark.json in the build by default")
    parser.add_argument("--rounds", type=int, help="turns of each contender at each load, instead of the load's own")
    parser.add_argument("--contender", action="append", help="run only this one beside bare; can be repeated")
    parser.add_argument(
        "--released",
        type=Path,
        action="append",
        default=[],
        help="another libcupool.so to time against; can be repeated",
    )
    parser.add_argument("--simulated", action="store_true", help="use the simulated driver, where times fail nothing")
    parser.add_argument("--timeout", type=float, default=120, help="seconds after which a turn counts as hung")
    parser.add_argument("--list", action="store_true", help="only name the loads")
    parser.add_argument("patterns", nargs="*", help=f"stages ({', '.join(STAGES)}), or loads such as 'awkward/grow-*'")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    arguments.json = arguments.json or arguments.build / "benchmark.json"
    for path in (arguments.build / "libcupool.so", *arguments.released, arguments.json.parent):
        if not path.exists():
            parser.error(f"there is no {path}")
    return arguments


def with_released_twins(group: Group, library: Path) -> Group:
    preloaded = {each.name: each for each in group.contenders if each.settings is not None and not each.library}
    twins = {
        name: replace(each, name=f"{name} of {library}", library=library.resolve()) for name, each in preloaded.items()
    }

    def with_twins(load: Load) -> Load:
        bounds = [Bound(NO_SLOWER, time, name, [twin.name]) for name, twin in twins.items() for time in load.times]
        added = [twins[name].name for name in load.contenders if name in twins]
        return replace(load, bounds=[*load.bounds, *bounds], contenders=[*load.contenders, *added])

    return replace(group, contenders=[*group.contenders, *twins.values()], loads=list(map(with_twins, group.loads)))


def on_its_own(contender: Contender) -> Contender:
    """A group's processes run side by side, and as neighbours they would each get only a part of one allowance."""
    if contender.name == CUPOOL or not contender.settings:
        return contender
    return replace(contender, settings={**contender.settings, "NEIGHBOURS": "off"})


def adjusted(group: Group, arguments: argparse.Namespace) -> Group:
    if arguments.contender:
        chosen = [each for each in group.contenders if each.name in (BARE, *arguments.contender)]
        names = {each.name for each in chosen} - {BARE}
        loads = [load for load in group.loads if names & set(load.contenders or names)]
        group = replace(group, contenders=chosen, loads=loads)
    contenders = [on_its_own(each) for each in group.contenders]
    group = replace(group, contenders=contenders, rounds=arguments.rounds or group.rounds)
    return reduce(with_released_twins, arguments.released, group)


def chosen_groups(machine: Machine, arguments: argparse.Namespace) -> Iterator[tuple[str, Group]]:
    patterns = [each if "/" in each else f"{each}/*" for each in arguments.patterns or ["*"]]
    unused = set(patterns)
    for stage, groups_of in STAGES.items():
        if not any(fnmatch.fnmatch(stage, pattern.partition("/")[0]) for pattern in patterns):
            continue
        for group in groups_of(machine):
            matches = [{p for p in patterns if fnmatch.fnmatch(f"{stage}/{load.name}", p)} for load in group.loads]
            unused.difference_update(*matches)
            loads = [load for load, matched in zip(group.loads, matches, strict=True) if matched]
            if (group := adjusted(replace(group, loads=loads), arguments)).loads:
                yield stage, group
    if unused:
        raise SystemExit(f"no load matches {' or '.join(sorted(unused))}; --list names them all")


def find_card(machine: Machine) -> str | None:
    """Asks the driver in another process, so that this one holds nothing of the card."""
    probe = [sys.executable, "-c", "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"]
    if subprocess.run(probe, env=environment_on(machine), capture_output=True).returncode != 0:
        return None
    if machine.simulated:
        return "the simulated driver"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, check=True, capture_output=True, text=True).stdout.splitlines()[0]


def run_groups(groups: list[tuple[str, Group]], referee: Referee, card: str, path: Path) -> list[Outcome]:
    outcomes: list[Outcome] = []
    skipped: dict[str, str] = {}
    seconds: dict[str, float] = {}
    for stage, group in groups:
        started = time.monotonic()
        if lacks := ["GPU"] if group.needs_gpu and referee.machine.simulated else group.lacks:
            skipped |= {f"{stage}/{load.name}": f"no {' or '.join(lacks)}" for load in group.loads}
        else:
            for outcome in referee.run(stage, group):
                outcomes.append(outcome)
                print(*as_text(outcome), sep="\n", flush=True)
        seconds[stage] = seconds.get(stage, 0) + time.monotonic() - started
        # After each group, so that a run which is cut short keeps its figures.
        loads = {outcome.name: as_json(outcome) for outcome in outcomes}
        saved = {"card": card, "stage_seconds": seconds, "skipped": skipped, "loads": loads}
        path.write_text(json.dumps(saved, indent=1) + "\n")
    for reason in dict.fromkeys(skipped.values()):
        print(f"skipped, since there is {reason}:", *(name for name in skipped if skipped[name] == reason))
    print("stages:", ", ".join(f"{stage} {time:.0f} s" for stage, time in seconds.items()))
    return outcomes


def main() -> int:
    arguments = parse_arguments()
    machine = Machine(arguments.build.resolve(), arguments.simulated)
    groups = list(chosen_groups(machine, arguments))
    if arguments.list:
        print(*(f"{stage}/{load.name}" for stage, group in groups for load in group.loads), sep="\n")
        return 0
    card = find_card(replace(machine, simulated=machine.simulated or all(g.always_simulated for _, g in groups)))
    if card is None:
        print("skipped: there is no GPU")
        return EXIT_SKIPPED
    print(f"on {card}", flush=True)
    outcomes = run_groups(groups, Referee(machine, arguments.timeout, KNOWN_LOSSES), card, arguments.json)
    compared = sum(outcome.compared for outcome in outcomes)
    failed = [outcome.name for outcome in outcomes if outcome.failed]
    print(f"{compared or 'no'} loads compared; failed: {' '.join(failed) or 'none'}")
    return 1 if failed or not compared else 0


if __name__ == "__main__":
    sys.exit(main())
