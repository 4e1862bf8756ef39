import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import LIBRARY, ROOT, device_pool, program, unsanitized

pytestmark = unsanitized
LOOKUPS = program("lookups"), program("liblookalike1.so")
WRAPPER = program("libother_interposer.so")
LIMITER = program("liblimiter.so")
ROUTES = ["next", "handle", "resolver"]
UCX = Path(os.environ.get("UCX_PREFIX", ROOT / ".deps/ucx/libucx"))
PATCHER_SAW_ALL = "saw the program's 14 calls and no other\n"


def allocations_and_frees(run):
    pool = device_pool(run.read("report.json"))
    return pool["allocations"], pool["frees"]


def test_lookups_hold_bare(run):
    assert run.bare(*LOOKUPS, "bare").stdout == "finished\n"


def test_every_route_to_the_driver_is_pooled_and_counted_once(run):
    assert run(*LOOKUPS, "preloaded", report="report.json").stderr == ""
    pool = device_pool(run.read("report.json"))
    assert (pool["allocations"], pool["frees"], pool["hits"]) == (3, 3, 2)


def test_off_passes_every_call_on_in_silence(run):
    assert run(*LOOKUPS, "newer-free", pool="off").stderr == ""
    assert run.files() == []


@pytest.mark.parametrize(("driver", "answer"), [([], "null"), ([program("sim/libcuda.so.1")], "there")])
def test_a_weak_reference_is_null_without_the_driver(run, driver, answer):
    for preload in (driver, [LIBRARY, *driver]):
        assert run(program("weak_references"), preload=preload).stdout == f"{answer}, and the same by a look-up\n"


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


def test_a_program_with_its_own_spdlog(run):
    result = run(program("own_spdlog"), log="info", report="off")
    assert result.stdout == "own says before\nown says after\n"
    assert re.fullmatch(r"cupool: info: version [\d.]+ is pooling\n", result.stderr)


def test_library_needs_only_libc(run):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run.bare("readelf", "-d", LIBRARY).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    assert "GLIBC_PRIVATE" not in run.bare("readelf", "-V", LIBRARY).stdout


def test_library_exports_only_its_api(run):
    exported = {line.split()[-1] for line in run.bare("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()}
    api = re.findall(r"(cupool_\w+)\(", (ROOT / "shim/include/cupool.h").read_text())
    assert exported == {"__gmon_start__", *api}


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


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", ["wc", "cw", "wwc", "wcw", "cww"])
def test_wrappers_see_what_they_see_bare(run, order, route):
    """The order is that of LD_PRELOAD, with w for a wrapper and c for cupool."""
    preload = [
        LIBRARY if letter == "c" else shutil.copy(WRAPPER, str(run.folder / f"wrapper{at}.so"))
        for at, letter in enumerate(order)
    ]
    wrappers = [path for path in preload if path != LIBRARY]
    bare = run(program("scenarios"), "ten_pairs_and_a_leak", preload=wrappers, FORWARD_BY=route)
    assert bare.stdout.count("saw 11 allocations and 10 frees") == (len(wrappers) if route == "next" else 1)
    pooled = run(program("scenarios"), "hits_reach_no_driver", preload=preload, report="report.json", FORWARD_BY=route)
    assert sorted(pooled.stdout.splitlines()) == sorted(bare.stdout.splitlines())
    assert allocations_and_frees(run) == (11, 10)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("opened", ["cuda, wrapper = driver(), other()", "wrapper, cuda = other(), driver()"])
def test_what_a_wrapper_opened_later_forwards_is_pooled(run, opened, scope, route):
    script = f"""if True:
        import ctypes as c
        driver, other = lambda: c.CDLL("libcuda.so.1"), lambda: c.CDLL("{WRAPPER}", c.{scope})
        {opened}
        context, block = c.c_void_p(), c.c_uint64()
        assert not cuda.cuInit(0) + cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) + cuda.cuCtxSetCurrent(context)
        for allocator, freer in (cuda, wrapper), (wrapper, cuda), (cuda, wrapper):
            assert not allocator.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) + freer.cuMemFree_v2(block)"""
    result = run(sys.executable, "-c", script, report="report.json", FORWARD_BY=route)
    assert result.stdout == "wrapper saw 1 allocations and 2 frees\n"
    assert allocations_and_frees(run) == (3, 3)


@pytest.mark.parametrize("pool", ["on", "observe"])
@pytest.mark.parametrize("variables", [{}, {"BIND_AT_INIT": 1}], ids=["mvapich", "mpich-4.1"])
@pytest.mark.parametrize(("first", "seen"), [("mpi_like", (3, 2)), ("runtime_like", (0, 2)), ("sim", (3, 0))])
def test_beside_an_mpi_that_wraps_both_frees(run, first, seen, variables, pool):
    command = program(f"mpi_program_{first}_first")
    expected = "MPI saw {} runtime frees and {} driver frees\n".format(*seen)
    assert run.bare(command, **variables).stdout == expected
    assert run(command, pool=pool, report="report.json", **variables).stdout == expected
    assert allocations_and_frees(run) == (5, 5)


@pytest.mark.parametrize("preload", [[LIBRARY, LIMITER], [LIMITER, LIBRARY]], ids=["after", "before"])
def test_a_library_that_replaces_dlsym_sees_what_it_sees_bare(run, preload):
    command = program("mpi_program_mpi_like_first")
    for result in (run(command, preload=[LIMITER]), run(command, preload=preload, report="report.json")):
        assert result.stdout == "MPI saw 3 runtime frees and 0 driver frees\n"
        assert result.stderr == "limiter saw 2 allocations and 2 frees\n"
    assert allocations_and_frees(run) == (5, 5)


@pytest.mark.parametrize(("settings", "hits"), [({}, 0), ({"cache_limit": "1G"}, 9)])
def test_beside_a_limiter_device_memory_is_kept_only_on_request(run, settings, hits):
    pool = device_pool(run.scenario("ten_pairs_and_a_leak", preload=[LIBRARY, LIMITER], **settings))
    assert pool["hits"] == hits


def test_a_wrapper_of_dlclose_sees_only_what_it_has_seen_opened(run):
    script = f"import ctypes as c; print(c.CDLL('{program('libon_demand_user.so')}').use_driver())"
    assert run(sys.executable, "-c", script, preload=[LIBRARY, program("libdlopen_wrapper.so")]).stdout == "0\n"


@pytest.mark.parametrize("limiter", [[], [LIMITER]], ids=["alone", "beside a limiter"])
def test_a_wrapper_of_dlopen_that_looks_the_driver_up(run, limiter):
    preload = [LIBRARY, program("libdlopen_wrapper.so"), *limiter]
    script = """if True:
        import ctypes as c
        cuda, context, block = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_uint64()
        cuda.cuMemAlloc_v2
        assert not cuda.cuInit(0) + cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) + cuda.cuCtxSetCurrent(context)
        assert not cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) + cuda.cuMemFree_v2(block)"""
    assert "cupool" not in run(sys.executable, "-c", script, preload=preload, report="report.json").stderr
    assert allocations_and_frees(run) == (1, 1)


@pytest.mark.parametrize("pool", ["on", "observe"])
@pytest.mark.parametrize("route", [*ROUTES, "default"])
def test_a_patcher_sees_each_call_once(run, route, pool):
    assert run(program("patcher"), route, pool=pool, report="report.json").stdout == PATCHER_SAW_ALL
    assert allocations_and_frees(run) == (7, 7)


@pytest.mark.skipif(not UCX.exists(), reason="UCX has not been fetched")
def test_ucx_sees_each_call_once(run):
    libraries = UCX / "lib/libucs.so.0", UCX / "lib/ucx/libucm_cuda.so.0"
    result = run(program("patcher"), "ucx", *libraries, report="report.json", UCX_MEM_LOG_LEVEL="diag")
    assert result.stdout + result.stderr == PATCHER_SAW_ALL
    assert allocations_and_frees(run) == (7, 7)


@pytest.mark.parametrize("route", ["handle", "resolver"])
@pytest.mark.parametrize("function", ["cuStreamBeginRecaptureToGraph", "cuStreamBeginCaptureToCig"])
def test_newer_kinds_of_capture_are_counted(run, function, route):
    result = run(program("new_captures"), route, function)
    assert (result.stdout, result.stderr) == ("free gave 0 and capture 0; real frees afterwards: 0\n", "")


@pytest.mark.parametrize(
    ("route", "function"),
    [(route, "cuStreamBeginCaptureToFuture") for route in [*ROUTES, "default", "name"]]
    + [("resolver", "cuStreamBeginCaptureInSecret")],
)
def test_an_unknown_kind_of_capture_is_noticed_and_survives(run, route, function):
    result = run(program("new_captures"), route, function)
    assert re.fullmatch(rf"cupool: warn\w*: this form of {function} is unknown.*\n", result.stderr)
    assert result.stdout.startswith("free gave 0 and capture 0;")


@pytest.mark.parametrize("route", ["handle", "resolver"])
def test_a_kind_of_capture_that_the_driver_lacks_changes_nothing(run, route):
    result = run(program("new_captures"), route, "cuStreamBeginCaptureToNowhere")
    assert (result.stdout, result.stderr) == ("not found\n", "")


@pytest.mark.parametrize("first", ["call", "dlsym"])
def test_finding_the_driver_is_no_cancellation_point(run, first):
    assert run.bare(program("cancelled"), first).stdout == "cancelled afterwards\n"
    result = run(program("cancelled"), first, limit="nonsense")
    assert result.stdout == "cancelled afterwards\n"
    assert all(warning in result.stderr for warning in ["CUPOOL_LIMIT", "ToFuture is unknown", "not pooling"])


def test_a_free_from_a_later_destructor_is_counted(run):
    preload = [LIBRARY, WRAPPER]
    report = run.scenario("ten_pairs_and_a_leak", preload=preload, FORWARD_BY="handle", FREE_LAST_BLOCK=1)
    assert device_pool(report)["live_blocks"] == []


@pytest.mark.parametrize("first", ["cuMemAlloc_v2", "cuInit(0)"])
def test_a_deeply_bound_library_that_comes_before_the_driver(run, first):
    script = f"""if True:
        import ctypes as c, os
        c.CDLL("libm.so.6", os.RTLD_DEEPBIND)
        cuda, context, blocks = c.CDLL("libcuda.so.1"), c.c_void_p(), [c.c_uint64(), c.c_uint64()]
        cuda.{first}
        assert not cuda.cuInit(0) + cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) + cuda.cuCtxSetCurrent(context)
        assert not sum(cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) for block in blocks)
        deep = c.CDLL("{program("libdeeply_bound.so")}", os.RTLD_DEEPBIND)
        assert not deep.free_by_name(blocks[0]) + cuda.cuMemFree_v2(blocks[1])"""
    assert run(sys.executable, "-c", script, report="report.json").stderr == ""
    assert allocations_and_frees(run) == (2, 2)


def test_a_wrapper_that_is_opened_late_sees_the_calls_by_name(run):
    script = f"""if True:
        import ctypes as c
        cuda = c.CDLL("libcuda.so.1")
        cuda.cuMemFree_v2(c.c_uint64(0))
        c.CDLL("{WRAPPER}", c.RTLD_GLOBAL)
        c.CDLL("{program("libdeeply_bound.so")}").free_by_name(c.c_uint64(0))"""
    for preload in ([], [LIBRARY]):
        result = run(sys.executable, "-c", script, preload=preload, FORWARD_BY="handle")
        assert result.stdout == "wrapper saw 0 allocations and 1 frees\n"
