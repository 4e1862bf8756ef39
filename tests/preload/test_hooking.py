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


def test_a_driver_that_leaves_functions_to_another_prevents_pooling(run):
    wrapper = shutil.copy(program("liblookalike1.so"), run.folder / "libcuda.so.1")
    result = run(*python(f"print(c.CDLL('{wrapper}').cuMemFree_v2())"))
    assert (result.stdout, result.stderr) == ("1\n", WARNING)


def test_a_driver_that_was_used_stays_loaded(run):
    lines = "cuda = c.CDLL('libcuda.so.1')", "use(cuda)", "_ctypes.dlclose(cuda._handle)", "assert is_loaded('libcuda')"
    assert is_pooled(run, *python(*lines))


def test_a_driver_that_was_only_looked_at_makes_way_for_another(run):
    other = shutil.copy(program("liblookalike2.so"), run.folder / "libcuda.so.1")
    command = python(
        f"first = c.CDLL('{other}')",
        "first.cuMemFree_v2, first.which_library()",
        "_ctypes.dlclose(first._handle)",
        f"assert not is_loaded('{other}')",
        "use(c.CDLL('libcuda.so.1'))",
    )
    run.bare(*command)
    assert is_pooled(run, *command)
