"""The benchmark's loads and its command line, on the simulated driver. Only results count here, not times."""

import fnmatch
import os
import sys

import pytest
from conftest import BUILD, ROOT, unsanitized
from stages.known_losses import KNOWN_LOSSES

pytestmark = unsanitized
RUNNER = ROOT / "tests/bench/run.py", "--build", BUILD, "--json", "b.json", "--rounds", 1


def benchmark(run, *arguments, python=sys.executable, **variables):
    return run.bare(python, *RUNNER, *arguments, timeout=900, **variables)


def test_every_awkward_load_gives_the_bare_result(run):
    benchmark(run, "--simulated", "awkward")
    saved = run.read("b.json")
    assert len(saved["loads"]) > 50
    assert set(saved["skipped"].values()) == {"no GPU"}
    assert list(saved["loads"]["awkward/release-idle"]["figures"]["time"]) == ["bare", "cupool (IDLE_RELEASE=200ms)"]


def test_every_managed_load_finds_its_bytes(run):
    assert benchmark(run, "--simulated", "managed").stdout.endswith("failed: none\n")
    loads = run.read("b.json")["loads"]
    assert {"managed/kernel-4K", "managed/solver", "managed/async-64M"} <= loads.keys()
    assert [each["verdict"] for each in loads["managed/solver-memory"]["judgements"]] == ["met"]


def test_the_other_programs_speak_the_protocol(run):
    names = ["pairs/device-4K-among", "pairs/short-process", "footprint/resnet", "cpu/launch-by-name"]
    output = benchmark(run, "--simulated", "--released", BUILD / "libcupool.so", *names).stdout
    assert output.endswith("4 loads compared; failed: none\n")
    assert all(f"{name} (simulated), " in output for name in names)
    assert f"uncleared of {BUILD}/libcupool.so (FILL=none NEIGHBOURS=off) " in output


def test_each_other_build_is_timed_once(run):
    builds = [BUILD / "libcupool.so", BUILD / "tests/../libcupool.so"]
    benchmark(run, "--simulated", "--released", builds[0], "--released", builds[1], "managed/kernel-4K")
    timed = run.read("b.json")["loads"]["managed/kernel-4K"]["figures"]["time"]
    assert list(timed) == ["bare", "cupool", *(f"cupool of {each}" for each in builds)]


def test_a_full_card_is_not_oversubscribed(run):
    output = benchmark(run, "--simulated", "managed/kernel-4K", "managed/solver", SIM_CAPACITY_MIB=512, status=1).stdout
    assert "free on the card" in output
    assert output.endswith("failed: managed/kernel-4K managed/solver\n")


def test_the_callers_settings_do_not_reach_a_contender(run):
    # Under this limit, cupool would refuse the large request that the driver grants.
    assert benchmark(run, "--simulated", "awkward/probe-largest", limit="40G").stdout.endswith("failed: none\n")


def test_it_is_skipped_without_a_gpu(run):
    assert benchmark(run, "awkward", SIM_DEVICES=0, status=77).stdout == "skipped: there is no GPU\n"


def test_it_fails_when_it_compares_nothing(run):
    assert "no loads compared" in benchmark(run, "--simulated", "awkward/dma-buf", status=1).stdout


def test_a_library_that_is_not_cupool_fails(run):
    other = BUILD / "tests/libruntime_like.so"
    assert "left no report" in benchmark(run, "--simulated", "--released", other, "awkward/once-small", status=1).stdout


def test_an_unknown_name(run):
    assert "no load matches applications/nunba" in benchmark(run, "applications/nunba", status=1).stderr


def test_each_known_loss_names_a_load(run):
    names = benchmark(run, "--list").stdout.split()
    assert len(names) == len(set(names))
    assert [pattern for loss in KNOWN_LOSSES for pattern in loss.loads if not fnmatch.filter(names, pattern)] == []


# Stands in for NumCu and NumPy. It allocates once, and sets the clock by which the main phase is timed.
PACKAGE = """
import ctypes, itertools, os, time
from unittest.mock import MagicMock

preloaded = "libcupool" in os.environ.get("LD_PRELOAD", "")
seconds, result = (float(os.environ["SECONDS_TAKEN"]), float(os.environ["RESULT"])) if preloaded else (1, 1)
time.perf_counter = itertools.count(0, seconds).__next__
cuda, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(word), 0)
cuda.cuCtxSetCurrent(word)
cuda.cuMemAlloc_v2(ctypes.byref(word), ctypes.c_size_t(8))
add = mul = div = max
random = MagicMock()
float32 = float64 = None


class asarray(float):
    def __new__(cls, _):
        return super().__new__(cls, result)

    def sum(self, dtype):
        return self
"""


@pytest.fixture
def applications(run):
    """Only the standard library and the folder's own files can be imported."""
    venv = run.folder / "venv"
    run.bare(sys.executable, "-m", "venv", "--without-pip", venv)
    for name in ("numcu.py", "numpy.py"):
        (run.folder / name).write_text(PACKAGE)
    (run.folder / "nvidia-smi").write_text("#!/bin/sh\nprintf '5\\n7\\n6\\n'\n")
    (run.folder / "nvidia-smi").chmod(0o755)
    variables = {"PATH": f"{run.folder}:{os.environ['PATH']}", "PYTHONPATH": run.folder}
    names = "applications/xgboost", "applications/numcu"
    return lambda **given: benchmark(run, *names, python=venv / "bin/python", **variables, **given).stdout


def test_an_application_that_is_slow_fails_and_one_that_is_missing_is_skipped(run, applications):
    output = applications(SECONDS_TAKEN=1.5, RESULT=1, status=1)
    assert "applications/numcu, main phase: bare 1 s | cupool 1.5 s 1.5x" in output
    assert "FAILED: main phase of cupool is 1.5x against bare, with a bound of 1.25x; a repeat gave 1.5x" in output
    assert "GPU memory: bare 2 MiB" in output
    saved = run.read("b.json")
    assert saved["skipped"] == {"applications/xgboost": "no xgboost"}
    assert saved["loads"]["applications/numcu"]["figures"]["host memory"]["cupool"]["median"] > 0


def test_an_application_with_another_result_fails(applications):
    assert "FAILED: the results differ" in applications(SECONDS_TAKEN=1, RESULT=2, status=1)
