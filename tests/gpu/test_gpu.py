"""Checks on a real GPU. Those marked `alone` need the whole device; the rest may run side by side."""

import ctypes.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import DATA, LIBRARY, ROOT, Runner, answer_cases, device_pool, program

HAS_GPU = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode == 0
pytestmark = pytest.mark.skipif(not HAS_GPU, reason="no GPU")
TORCH = sys.executable, Path(__file__).with_name("torch_cases.py")
MODES = ["wait", "fence", "defer"]


@pytest.fixture
def gpu(tmp_path):
    return Runner(tmp_path, None)


def same_as_bare(gpu, *command, **settings):
    bare = gpu.bare(*command).stdout.splitlines()
    assert bare
    assert gpu(*command, strict="on", **settings).stdout.splitlines() == bare
    reports = [gpu.read(name) for name in gpu.files() if name.endswith(".json")]
    pools = [pool for report in reports for pool in report["pools"]]
    assert sum(pool["allocations"] for pool in pools) > 0
    return bare


@pytest.mark.alone
def test_conformance(gpu):
    assert same_as_bare(gpu, program("conformance")) == (DATA / "conformance.txt").read_text().splitlines()


@pytest.mark.alone
@pytest.mark.parametrize(
    "name", answer_cases("capacity", "zeros", "copies", "bulk", "pages", "pools", "prefetches", "sharing")
)
def test_answers(gpu, name):
    assert gpu.bare(program("answers"), name).stderr == ""
    assert gpu(program("answers"), name, strict="on").stderr == ""


@pytest.mark.parametrize("option", ["managed", "async"])
def test_frees_while_work_runs_with_default_settings(gpu, option):
    assert "corrupt_words 0" in gpu(program("stress"), 8, 8000, option, strict="on", idle_release="50ms").stdout


@pytest.mark.parametrize("build", ["static", "shared", "per_thread"])
@pytest.mark.parametrize("arguments", [[], ["endings"]])
def test_runtime(gpu, build, arguments):
    same_as_bare(gpu, program(f"runtime_{build}"), *arguments)


@pytest.mark.parametrize("host", ["plugin_host", "profiled_plugin_host"])
@pytest.mark.parametrize("plugin", ["deeply_bound", "early_look_up"])
def test_the_driver_is_hooked_as_it_is_opened(gpu, host, plugin):
    same_as_bare(gpu, program(host), program(f"lib{plugin}.so"))


def test_the_driver_is_hooked_before_the_constructors_of_the_start(gpu):
    taker = program("libearly_taker.so")
    gpu(program("plugin_host"), taker, preload=[LIBRARY, "libcuda.so.1", taker], report="r.json")
    assert device_pool(gpu.read("r.json"))["frees"] == 2


@pytest.mark.parametrize("case", ["mappings", "pool", "legacy"])
def test_staged_uploads(gpu, case):
    same_as_bare(gpu, program("copies"), case, copy_threads=4, report="r.json")
    assert gpu.read("r.json")["copies"]["to_device"]["staged_calls"] == 1


def test_runtime_on_huge_pages(gpu):
    same_as_bare(gpu, program("runtime_static"), "endings", pinned_backing="huge", fill="poison")


def assert_hits(pool, most, fill):
    """An allocation that meets a slow clear misses, so the count is exact only without clearing."""
    assert pool["hits"] == most if fill == "none" else pool["hits"] <= most


@pytest.mark.parametrize("fill", ["zero", "none"])
def test_a_static_and_a_shared_runtime_share_blocks(gpu, fill):
    same_as_bare(gpu, program("two_runtimes"), fill=fill, report="r.json")
    pool = device_pool(gpu.read("r.json"))
    assert pool["allocations"] == pool["frees"] == 6
    assert_hits(pool, 5, fill)


@pytest.mark.parametrize("fill", ["zero", "none"])
def test_cuda_12_runtime(gpu, fill):
    runtime = ROOT / ".deps/cuda12/nvidia/cuda_runtime/lib/libcudart.so.12"
    if not runtime.exists():
        pytest.skip("nvidia-cuda-runtime-cu12 is not installed")
    script = f"""if True:
        import ctypes as c
        cuda, block, value = c.CDLL("{runtime}"), c.c_void_p(), c.c_int()
        for step in range(4):
            print(cuda.cudaMalloc(c.byref(block), c.c_size_t(5 << 20)), cuda.cudaMemset(block, step, c.c_size_t(4)))
            print(cuda.cudaMemcpy(c.byref(value), block, c.c_size_t(4), 2), value.value, cuda.cudaFree(block))
            print(cuda.cudaFree(block), cuda.cudaDeviceReset() if step == 1 else "")"""
    same_as_bare(gpu, sys.executable, "-c", script, fill=fill, report="r.json")
    assert_hits(device_pool(gpu.read("r.json")), 2, fill)


@pytest.mark.parametrize("free", ["wait", "defer"])
def test_libraries(gpu, free):
    same_as_bare(gpu, program("libraries"), free=free)


@pytest.mark.parametrize("cases", [["graphs", "nccl", "loader"], ["sharing", "snapshots"]])
def test_torch(gpu, cases):
    same_as_bare(gpu, *TORCH, *cases)


@pytest.mark.alone
def test_torch_fills_memory_again_and_again(gpu):
    assert gpu(*TORCH, "fill", strict="on").stdout.split()[2::3] == [str(n * n) for n in (1, 7, 3000, 40, 2, 700, 1)]


@pytest.mark.alone
@pytest.mark.parametrize("cache_limit", ["auto", "none"])
def test_cache_never_causes_a_failure(gpu, cache_limit):
    lines = gpu(program("pressure"), strict="on", cache_limit=cache_limit).stdout.splitlines()
    assert [line for line in lines if not line.endswith((": 0 0 0", "counts as free: 1"))] == []
    assert len(lines) == 20


@pytest.mark.parametrize("option", ["plain", "async", "capture"])
@pytest.mark.parametrize("free", MODES)
def test_frees_while_work_runs(gpu, free, option):
    result = gpu(program("stress"), 8, 8000, option, free=free, async_="on", strict="on", idle_release="50ms")
    assert "corrupt_words 0" in result.stdout


def test_stress_fails_without_the_barrier(gpu):
    # With nothing given back, a kernel that outlives its block writes to the next owner instead of faulting.
    kept = {"preallocate": "1G", "pinned_preallocate": "16M"}
    result = gpu(program("stress"), 8, 8000, preload=[LIBRARY, program("libno_barrier.so")], status=2, **kept)
    assert "corrupt_words 0" not in result.stdout


def test_nsight_compute(gpu):
    assert "finished" in gpu("ncu", "--clock-control", "none", "--launch-count", "1", program("overrun")).stdout


def test_compute_sanitizer(gpu):
    assert "0 errors" in gpu("compute-sanitizer", program("overrun")).stdout
    for misuse in ("overrun", "after-free"):
        assert "Invalid __global__ write" in gpu("compute-sanitizer", program("overrun"), misuse, status=None).stdout


@pytest.mark.alone
def test_a_neighbour_gets_idle_memory(gpu):
    script = """if True:
        import ctypes as c, subprocess, sys, time
        cuda, block, free, total = c.CDLL("libcudart.so.13"), c.c_void_p(), c.c_size_t(), c.c_size_t()
        cuda.cudaMemGetInfo(c.byref(free), c.byref(total))
        print(cuda.cudaMalloc(c.byref(block), c.c_size_t(total.value * 2 // 3)), cuda.cudaFree(block), flush=True)
        if len(sys.argv) > 1:
            time.sleep(0.6)
            subprocess.run([sys.executable, "-c", sys.argv[1]])"""
    assert gpu(sys.executable, "-c", script, script, idle_release="200ms").stdout == "0 0\n0 0\n"


@pytest.mark.alone
def test_vulkan_gets_what_cuda_has_freed(gpu):
    if not ctypes.util.find_library("vulkan"):
        pytest.skip("there is no Vulkan loader")
    command = sys.executable, Path(__file__).with_name("vulkan_beside.py")
    same_as_bare(gpu, *command, report="r.json")
    # A cache with no bound shows that the load can fail.
    assert "vkAllocateMemory" in gpu(*command, cache_limit="none", idle_release="1h", status=1).stderr


@pytest.mark.alone
def test_doctor_and_call_sites(gpu):
    output = gpu.cupool("doctor", "--bandwidth", program("overrun")).stdout
    gpu(program("runtime_static"), "endings", stacks="on", report="r.json")
    output += gpu.cupool("report", "r.json").stdout
    print(output)
    assert "interception works" in output
    assert "observe_endings" in output or "main" in output


def test_wheel(gpu):
    wheels = sorted((ROOT / "dist").glob("*.whl"))
    if not wheels:
        pytest.skip("scripts/package has not been run")
    gpu.bare(sys.executable, "-m", "pip", "install", "--no-index", "--ignore-installed", "--prefix", "env", wheels[-1])
    (command,) = gpu.folder.glob("env/**/bin/cupool")
    checksum = gpu.bare(command, "run", "--report", "r.json", "--", program("demo_thrust")).stdout.split()[-1]
    assert checksum == gpu.bare(program("demo_thrust")).stdout.split()[-1]
    assert device_pool(gpu.read("r.json"))["hits"] > 900


@pytest.mark.soak
@pytest.mark.parametrize("free", MODES)
def test_soak(gpu, free):
    operations = int(os.environ.get("SOAK_OPERATIONS", 10_000_002)) // len(MODES)
    result = gpu(program("stress"), 16, operations, "soak", "async", free=free, async_="on", strict="on", timeout=400)
    figures = {name: int(value) for name, value in map(str.split, result.stdout.splitlines())}
    reports = [json.loads(path.read_text()) for path in gpu.folder.glob("*.json")]
    print(free, figures, len(reports), "reports")
    assert figures["corrupt_words"] == 0
    assert figures["resident_kib_at_the_end"] < figures["resident_kib_after_a_third"] * 1.1 + 8192
    assert len(reports) > figures["signals"] / 2
    assert all(report["consistency"]["ok"] for report in reports)
