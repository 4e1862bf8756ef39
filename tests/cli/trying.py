"""What the tests of cupool try share."""

import json
import shlex

from conftest import program

CUDA = shlex.join([program("scenarios"), "ten_pairs_and_a_leak"])
# Sets $mode to bare or cupool, and $turn to the number of the run, of which the first is the warm-up.
PROLOGUE = (
    "case $LD_PRELOAD in *libcupool*) mode=cupool;; *) mode=bare;; esac; echo $mode >> turns; turn=$(wc -l < turns); "
)
TIMED = {"faster", "no_difference", "slower"}


def shell(script):
    return "--ignore-files", "turns", "--ignore-files", "seen", *command(script)


def command(script):
    return "--", "sh", "-c", f"{PROLOGUE}{CUDA}; {script}"


def try_script(run, script, *flags, **variables):
    return json.loads(run.cupool("try", "--json", "--runs", 2, *flags, *shell(script), **variables).stdout)
