import re
import shutil
import sys

import pytest
from conftest import LIBRARY, ROOT, device_pool, program, unsanitized

pytestmark = unsanitized
LOOKUPS = program("lookups"), program("liblookalike1.so")


def test_lookups_hold_bare(run):
    assert run.bare(*LOOKUPS, "bare").stdout == "finished\n"


def test_every_route_to_the_driver_is_pooled_and_counted_once(run):
    assert run(*LOOKUPS, "preloaded", report="report.json").stderr == ""
    pool = device_pool(run.read("report.json"))
    assert (pool["allocations"], pool["frees"], pool["hits"]) == (3, 3, 2)


def test_off_swaps_nothing(run):
    run(*LOOKUPS, "bare", pool="off")
    assert run.files() == []


def test_an_unknown_form_of_free_stops_pooling(run):
    assert "not pooling" in run(*LOOKUPS, "newer-free").stderr
    assert run.files() == []


@pytest.mark.parametrize("copies", [1, 2])
def test_ctypes_is_pooled(run, copies):
    preload = [LIBRARY, shutil.copy(LIBRARY, str(run.folder / "copy.so"))][:copies]
    script = """if True:
        import ctypes as c
        cuda, context, block = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_uint64()
        assert not cuda.cuInit(0) + cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) + cuda.cuCtxSetCurrent(context)
        for _ in range(5):
            assert not cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) + cuda.cuMemFree_v2(block)"""
    run(sys.executable, "-c", script, preload=preload, report="report.json")
    assert run.files() == ["copy.so", "report.json"]
    assert device_pool(run.read("report.json"))["hits"] == 4


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_a_stub_that_loads_the_driver_on_demand(run, scope):
    script = f"import ctypes as c; print(c.CDLL('{program('liblazy_stub.so')}', c.{scope}).call_through_stub())"
    assert run(sys.executable, "-c", script).stdout == "42\n"


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_variables_named_like_hooks(run, scope):
    script = f"import ctypes as c; print(c.CDLL('{program('libon_demand_user.so')}', c.{scope}).use_driver())"
    assert run.bare(sys.executable, "-c", script).stdout == "0\n"
    assert run(sys.executable, "-c", script, report="report.json").stdout == "0\n"
    assert device_pool(run.read("report.json"))["hits"] == 2


def test_a_program_with_its_own_spdlog(run):
    result = run(program("own_spdlog"), log="info", report="off")
    assert result.stdout == "own says before\nown says after\n"
    assert re.fullmatch(r"cupool: info: version [\d.]+ is pooling\n", result.stderr)


def test_library_needs_only_libc(run):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run.bare("readelf", "-d", LIBRARY).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    assert "GLIBC_PRIVATE" not in run.bare("readelf", "-V", LIBRARY).stdout


def test_library_exports_only_hooks_and_api(run):
    exported = {line.split()[-1] for line in run.bare("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()}
    hooks = re.findall(r"X\((cu\w+),.*, (?!none)\w+\)", (ROOT / "shim/interpose/hook_list.h").read_text())
    api = re.findall(r"(cupool_\w+)\(", (ROOT / "shim/include/cupool.h").read_text())
    assert exported == {"dlsym", *hooks, *api}


def test_a_process_without_cuda_is_left_alone(run):
    def state(result):
        return [line for line in result.stdout.splitlines() if line.startswith(("Threads", "SigCgt", "SigBlk"))]

    preloaded = run("cat", "/proc/self/status", limit="nonsense", trace="on", strict="on")
    assert state(preloaded) == state(run.bare("cat", "/proc/self/status"))
    assert preloaded.stderr == ""
    assert run("ls", "/proc/self/fd").stdout == run.bare("ls", "/proc/self/fd").stdout
    assert run.files() == []


def test_preloaded_twice(run):
    copy = shutil.copy(LIBRARY, run.folder / "copy.so")
    report = run.scenario("hits_reach_no_driver", preload=[LIBRARY, str(copy)])
    assert device_pool(report)["allocations"] == 11
    assert run.files() == ["copy.so", "report.json"]


@pytest.mark.parametrize("variables", [{}, {"FORWARD_BY_HANDLE": 1}])
@pytest.mark.parametrize(("other_first", "seen"), [(True, 11), (False, 2)])
def test_beside_another_interposer(run, other_first, seen, variables):
    preload = [program("libother_interposer.so"), LIBRARY][:: 1 if other_first else -1]
    result = run(program("scenarios"), "hits_reach_no_driver", preload=preload, report="report.json", **variables)
    assert result.stdout == f"other interposer saw {seen}\n"
    assert device_pool(run.read("report.json"))["allocations"] == 11


def test_a_free_from_a_later_destructor_is_counted(run):
    preload = [LIBRARY, program("libother_interposer.so")]
    report = run.scenario("ten_pairs_and_a_leak", preload=preload, FORWARD_BY_HANDLE=1, FREE_LAST_BLOCK=1)
    assert device_pool(report)["live_blocks"] == []
