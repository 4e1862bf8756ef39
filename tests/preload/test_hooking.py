"""When the driver is hooked, and how long it stays loaded."""

import shutil
import sys

import pytest
from conftest import LIBRARY, device_pool, program, unsanitized

pytestmark = unsanitized
HOST = program("plugin_host")
DRIVER = program("sim/libcuda.so.1")
TAKER = program("libearly_taker.so")
LOOK_UP = program("libearly_look_up.so")
PLUGIN = program("libdeeply_bound.so")
WARNING = "cupool: warning: cannot hook the driver before other code has its functions; not pooling\n"
PRELUDE = """if True:
    import ctypes as c, _ctypes
    def is_loaded(path):
        return path in open("/proc/self/maps").read()
    def use(cuda):
        context, block = c.c_void_p(), c.c_uint64()
        assert not cuda.cuInit(0) + cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0) + cuda.cuCtxSetCurrent(context)
        for _ in range(2):
            assert not cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) + cuda.cuMemFree_v2(block)
"""


def python(*lines):
    return [sys.executable, "-c", PRELUDE + "\n".join(lines)]


def is_pooled(run, *command, **variables):
    result = run(*command, report="report.json", **variables)
    return result.stderr == "" and device_pool(run.read("report.json"))["frees"] == 2


@pytest.mark.parametrize("host", [HOST, program("profiled_plugin_host")], ids=["plain", "profiled"])
@pytest.mark.parametrize(
    ("plugin", "preload"),
    [
        (PLUGIN, [LIBRARY]),
        (LOOK_UP, [LIBRARY]),
        (LOOK_UP, [LIBRARY, LOOK_UP]),
        (LOOK_UP, [LIBRARY, DRIVER, LOOK_UP]),
        (TAKER, [LIBRARY, DRIVER, TAKER]),
        (TAKER, [DRIVER, TAKER, LIBRARY]),
    ],
)
def test_no_constructor_gets_the_drivers_own_free(run, host, plugin, preload):
    assert is_pooled(run, host, plugin, preload=preload)


def test_a_profiled_program_still_writes_its_profile(run):
    assert is_pooled(run, program("profiled_plugin_host"), PLUGIN)
    assert run.files() == ["gmon.out", "report.json"]


@pytest.mark.parametrize("at_the_start", [[], [DRIVER]], ids=["opened", "at the start"])
def test_no_wrapper_of_libc_is_called_before_it_is_ready(run, at_the_start):
    assert is_pooled(run, HOST, PLUGIN, preload=[program("libunready_wrappers.so"), LIBRARY, *at_the_start])


def test_a_driver_with_its_symbols_beside_its_code_where_no_code_may_change(run):
    assert is_pooled(run, program("no_new_code"), HOST, PLUGIN, LD_LIBRARY_PATH=program("old_sim"))


@pytest.mark.parametrize(("pool", "warning"), [("on", WARNING), ("off", "")])
def test_a_library_that_is_bound_before_the_driver_is_seen_prevents_pooling(run, pool, warning):
    """With the driver's own dependencies loaded, the taker is the first library that is relocated."""
    result = run(HOST, program("libearly_taker_with_driver.so"), pool=pool, preload=[LIBRARY, "libstdc++.so.6"])
    assert (result.stdout, result.stderr, run.files()) == ("freed\n", warning, [])


def test_a_driver_that_is_in_use_when_cupool_is_opened_is_left_alone(run):
    result = run.bare(*python("cuda = c.CDLL('libcuda.so.1')", f"c.CDLL('{LIBRARY}', c.RTLD_GLOBAL)", "use(cuda)"))
    assert (result.stderr, run.files()) == (WARNING, [])


def test_opening_cupool_without_a_driver_is_silent(run):
    assert run.bare(*python(f"c.CDLL('{LIBRARY}')")).stderr == ""


def test_the_warning_comes_after_a_call_of_the_api_too(run):
    wrapper = shutil.copy(program("liblookalike1.so"), run.folder / "libcuda.so.1")
    assert run(*python("c.CDLL(None).cupool_check()", f"c.CDLL('{wrapper}')")).stderr == WARNING


def test_a_driver_that_leaves_functions_to_another_prevents_pooling(run):
    wrapper = shutil.copy(program("liblookalike1.so"), run.folder / "libcuda.so.1")
    result = run(*python(f"print(c.CDLL('{wrapper}').cuMemFree_v2())"))
    assert (result.stdout, result.stderr) == ("1\n", WARNING)


def test_a_driver_stays_loaded_once_it_is_initialized(run):
    load, close = "cuda = c.CDLL('libcuda.so.1')", "_ctypes.dlclose(cuda._handle)"
    run(*python(load, "cuda.cuMemFree_v2(None)", close, "assert not is_loaded('libcuda')"))
    assert is_pooled(run, *python(load, "use(cuda)", close, "assert is_loaded('libcuda')"))


def test_a_constructor_can_wait_for_a_thread_that_allocates(run):
    assert is_pooled(run, HOST, program("libthreaded_start.so"), timeout=30)


def test_a_dlopen_does_not_wait_for_a_walk_of_the_libraries(run):
    """dlsym has the loader ask cupool as a relocation does, and takes no other lock by itself."""
    command = python(
        "import threading",
        "libc, walking, asked = c.CDLL(None), threading.Event(), threading.Event()",
        "stand_still = c.CFUNCTYPE(c.c_int)(lambda: (walking.set(), asked.wait())[1])",
        "threading.Thread(target=libc.dl_iterate_phdr, args=(stand_still, None)).start()",
        "walking.wait(), libc.dlsym(None, b'__gmon_start__'), asked.set()",
    )
    assert run(*command, timeout=30).stderr == ""


def test_a_driver_that_was_only_looked_at_makes_way_for_another(run):
    other = shutil.copy(program("liblookalike2.so"), run.folder / "libcuda.so.1")
    command = python(
        f"first = c.CDLL('{other}')",
        "first.cuMemFree_v2(), first.which_library()",
        "_ctypes.dlclose(first._handle)",
        f"assert not is_loaded('{other}')",
        "use(c.CDLL('libcuda.so.1'))",
    )
    run.bare(*command)
    assert is_pooled(run, *command)
