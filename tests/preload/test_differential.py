"""Generated programs on the simulated driver, and the tester itself. scripts/gpu-check runs them on a GPU."""

import re
import subprocess
import sys
from collections import Counter

import pytest
from conftest import BUILD, LIBRARY, ROOT, program, unsanitized

FOLDER = ROOT / "tests/differential"
sys.path.insert(0, str(FOLDER))

from contents import Contents  # noqa: E402
from generator import generate  # noqa: E402
from model import Model, defined_part  # noqa: E402
from program import from_text, to_text  # noqa: E402

pytestmark = unsanitized
# A busy machine must not make an operation count as stuck.
TESTER = sys.executable, FOLDER / "run.py", "--simulated", "--build", BUILD, "--jobs", 1, "--patience", 60


def totals_of(output):
    return {name: int(count) for count, name in re.findall(r"(\d+) ([a-z ]*[a-z])", output.splitlines()[-1])}


@pytest.mark.parametrize("first_seed", range(0, 60, 15))
def test_generated_programs_give_the_drivers_results(run, first_seed):
    totals = totals_of(run.bare(*TESTER, "--first-seed", first_seed, "--programs", 15, timeout=600).stdout)
    assert (totals["programs"], totals["differences"]) == (15, 0)
    assert totals["hits"] > 0


@pytest.mark.parametrize("path", sorted((FOLDER / "regressions").iterdir()), ids=lambda path: path.stem)
def test_regression(run, path):
    assert totals_of(run.bare(*TESTER, path).stdout)["programs"] == 1


def test_a_fault_is_found_shrunk_and_replayed(run):
    padded = run.folder / "padded.txt"
    filler = "alloc block=b5 kind=device size=1000\nfill block=b5 value=1 stream=legacy thread=1\nsync\n"
    churn = "churn kind=device size=4194304 stream=legacy value=9 thread=2 times=4\n"
    padded.write_text(filler + churn + "free block=b5\n")
    run.bare(*TESTER, "--save", "found", padded, fill="none", status=1)
    found = run.folder / "found/padded.txt"
    assert found.read_text() == (
        "churn kind=device size=4194304 stream=legacy value=9 times=4  # bare: all 0; cupool: all 0 | all 9\n"
    )
    run.bare(*TESTER, found, fill="none", status=1)
    run.bare(*TESTER, found)


def test_a_free_that_does_not_wait_is_found(run):
    text = """
        alloc block=b0 kind=pinned size=4096
        alloc block=b1 kind=device size=4096
        delay us=500000 stream=per-thread
        fill block=b0 value=5 stream=per-thread
        free block=b1
        read block=b0"""
    (run.folder / "free.txt").write_text(text)
    run.bare(*TESTER, "free.txt")
    assert "bare: all 5; cupool: all 0" in run.bare(*TESTER, "--shrink", 0, "free.txt", free="defer", status=1).stdout


def test_comparing_nothing_is_a_failure(run):
    assert "too few programs" in run.bare(*TESTER, "--programs", 0, status=1).stderr


def test_without_a_gpu_it_is_skipped(run):
    assert run.bare(*TESTER, "--library", LIBRARY, SIM_DEVICES=0).stdout == "skipped: there is no GPU\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("jump", "no such verb"),
        ("read block=b0", "no such block"),
        ("alloc block=b0 kind=pinned size=4\nfill block=b0 stream=legacy\nread block=b0", "may still use the block"),
        ("alloc block=b0 kind=device size=4\nhold stream=legacy\nfree block=b0", "a kernel that waits for it"),
        (
            "alloc block=b0 kind=device size=4\ncreate_stream stream=s0\n"
            "fill block=b0 stream=s0\nread block=b0 stream=legacy",
            "may still run",
        ),
    ],
)
def test_an_undefined_program_is_refused(run, text, reason):
    (run.folder / "bad.txt").write_text(text)
    assert reason in run.bare(*TESTER, "bad.txt", status=1).stderr


def test_a_race_is_compared_only_for_wholeness():
    steps = defined_part(from_text((FOLDER / "regressions/download-beside-fills.txt").read_text()))
    (contents,) = [step.contents for step in steps if step.operation.verb == "read"]
    assert contents is Contents.WHOLE
    assert contents.comparable_part("all 1 | all 7") == contents.comparable_part("all 2")
    assert contents.comparable_part("all 1 | mixed 77") != contents.comparable_part("all 2")


def test_programs_replay_from_their_text_and_use_every_verb():
    verbs = Counter()
    for seed in range(150):
        operations = generate(seed)
        replayed = [step.operation for step in defined_part(from_text(to_text(operations)))]
        assert replayed[: len(operations)] == operations
        verbs.update(each.verb for each in operations)
    assert verbs.keys() == {name.removeprefix("do_") for name in dir(Model) if name.startswith("do_")}
    assert generate(3) == generate(3)


def test_every_hook_is_generated_or_has_a_reason():
    hooks = re.findall(r"X\((cu\w+),.*, \d+, (\w+)\)", (ROOT / "shim/interpose/hook_list.h").read_text())
    called = set(subprocess.check_output(["nm", "--undefined-only", program("interpreter")], text=True).split())
    missing = {handler for _, handler in hooks} - {handler for symbol, handler in hooks if symbol in called}
    assert missing == set(re.sub(r"#.*", "", (FOLDER / "not_generated.txt").read_text()).split())
