"""What happens as libraries are loaded, and global variables that are named like the driver's functions."""

import shutil
import sys

import pytest
from conftest import LIBRARY, device_pool, program, unsanitized

pytestmark = unsanitized
PROGRAM = program("variables_program")
HOST = program("plugin_host")
PROFILED_HOST = program("profiled_plugin_host")
DRIVER = program("sim/libcuda.so.1")


def python(*lines):
    return [sys.executable, "-c", "; ".join(["import ctypes as c, _ctypes", *lines])]


def opened(name, scope="RTLD_LOCAL"):
    return f"c.CDLL('{program(f'lib{name}.so')}', c.{scope})"


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_variables_of_libraries_without_start_files(run, scope):
    command = python(f"print({opened('on_demand_user', scope)}.use_driver())")
    assert run.bare(*command).stdout == "0\n"
    assert run(*command, report="report.json").stdout == "0\n"
    assert device_pool(run.read("report.json"))["hits"] == 2


USERS = {
    "program": ([PROGRAM], 1),
    "local": (python(f"{opened('variables_user')}.print_variables()"), 1),
    "global": (python(f"{opened('variables_user', 'RTLD_GLOBAL')}.print_variables()"), 1),
    "no start files": ([HOST, program("libvariables_with_no_start_files.so")], 1),
    "own init": ([HOST, program("libvariables_with_own_init.so")], 1),
    "profiled program": ([PROFILED_HOST, program("libvariables_user.so")], 1),
    "closed sibling": (
        python(
            f"group = {opened('variables_siblings')}",
            f"user = {opened('variables_unlinked_user')}",
            "_ctypes.dlclose(group._handle)",
            "user.print_variables()",
        ),
        1,
    ),
    "one dlopen": (python(f"{opened('variables_group')}.print_variables()"), 2),
    "older dependency": (
        python(
            opened("variables_definer2"), opened("variables_definer1"), f"{opened('variables_user')}.print_variables()"
        ),
        1,
    ),
    "closed definer": (
        python(
            f"definer = {opened('variables_definer1', 'RTLD_GLOBAL')}",
            f"user = {opened('variables_unlinked_user')}",
            "_ctypes.dlclose(definer._handle)",
            "user.print_variables()",
        ),
        1,
    ),
}


@pytest.mark.parametrize("pool", ["on", "off"])
@pytest.mark.parametrize("user", USERS)
def test_constructors_use_variables(run, user, pool):
    command, definers = USERS[user]
    for result in (run.bare(*command), run(*command, pool=pool)):
        assert (result.stdout, result.stderr) == (f"1 2 3 from {definers}\n", "")


def test_variables_with_cupool_preloaded_twice(run):
    copy = shutil.copy(LIBRARY, str(run.folder / "copy.so"))
    assert run(PROGRAM, preload=[LIBRARY, copy]).stdout == "1 2 3 from 1\n"


def test_a_later_variable_captures_no_call(run):
    command = python(
        f"caller = {opened('untyped_call_with_driver')}",
        opened("variables_definer1", "RTLD_GLOBAL"),
        "print(caller.call_after_a_look_up() & 1)",
    )
    assert run.bare(*command).stdout == run(*command).stdout == "1\n"


def test_another_library_still_hears_of_each_start(run):
    watcher = program("libstart_watcher.so")
    bare = run(PROGRAM, preload=[watcher]).stdout.splitlines()
    assert program("libvariables_definer1.so") in bare
    seen = run(PROGRAM, preload=[LIBRARY, watcher]).stdout.splitlines()
    assert [line for line in seen if line != LIBRARY] == bare


def test_an_opened_library_hears_of_its_own_start(run):
    command = python(opened("start_watcher"))
    bare = run.bare(*command).stdout
    assert program("libstart_watcher.so") in bare.splitlines()
    assert run(*command).stdout == bare


def test_the_start_does_not_wait_for_the_loaders_lock(run):
    assert run(program("waiting_plugin_program"), timeout=30).stderr == ""


def test_a_program_with_its_own_copy_of_the_loaders_state(run):
    run(program("debugger_state"), program("libon_demand_user.so"), report="report.json")
    assert device_pool(run.read("report.json"))["hits"] == 2


@pytest.mark.parametrize("process", ["parent", "child"])
@pytest.mark.parametrize("call", ["dlopen", "dlclose"])
def test_a_look_up_in_the_middle_of(run, call, process):
    command = (program("busy_loader"), program("liblookalike1.so"), call, process)
    asker_and_driver = [program("libbusy_loader_asker.so"), DRIVER]
    assert set(run(*command, preload=asker_and_driver).stdout.splitlines()) == {DRIVER}
    assert set(run(*command, preload=[LIBRARY, *asker_and_driver]).stdout.splitlines()) == {LIBRARY}


@pytest.mark.parametrize("process", ["parent", "child"])
def test_a_look_up_while_the_driver_is_half_loaded(run, process):
    command = (program("busy_loader"), program("libuntyped_call_with_driver.so"), "dlopen", process)
    assert run.bare(*command).stdout == run(*command).stdout == ""


def test_a_free_that_was_looked_up_before_the_driver_could_be_opened(run):
    """The script does as a look-up from a malloc of the loader's would."""
    command = python(
        "cuda, context, blocks = c.CDLL('libcuda.so.1'), c.c_void_p(), [c.c_uint64(), c.c_uint64()]",
        "state = (c.c_size_t * 4).in_dll(c.CDLL(None), '_r_debug')",
        "RT_CONSISTENT, RT_ADD = 0, 1",
        "state[3] = RT_ADD",
        "free = cuda.cuMemFree_v2",
        "state[3] = RT_CONSISTENT",
        "print(cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0), cuda.cuCtxSetCurrent(context))",
        "print([cuda.cuMemAlloc_v2(c.byref(block), c.c_size_t(100)) for block in blocks])",
        "print([free(block) for block in blocks])",
    )
    assert run.bare(*command).stdout == run(*command).stdout == "0 0 0\n[0, 0]\n[0, 0]\n"


def test_a_call_by_name_before_the_driver_could_be_opened(run):
    """The script does as a fork during another thread's dlopen would."""
    command = python(
        f"plugin = {opened('deeply_bound')}",
        "RT_ADD = 1",
        "(c.c_size_t * 4).in_dll(c.CDLL(None), '_r_debug')[3] = RT_ADD",
        "print(plugin.cuInit(0), plugin.free_by_name(c.c_uint64(0)))",
    )
    assert run(*command).stdout == run.bare(*command).stdout


def test_a_look_up_beside_a_half_closed_library(run):
    """dlclose unmaps a library before it takes it off the list. The script does as a fork in between would."""
    command = python(
        "import mmap, os",
        f"closing, ask = {opened('lazy_stub')}, {opened('lookalike1')}.call_by_name",
        "libc, words = c.CDLL(None), c.c_size_t * 4",
        "unmap, dynamic_section = libc.munmap, words.from_address(closing._handle)[2]",
        "RT_DELETE = 2",
        "words.in_dll(libc, '_r_debug')[3] = RT_DELETE",
        "unmap(c.c_size_t(dynamic_section & -mmap.PAGESIZE), 1)",
        "os._exit(ask(b'cuMemFree_v2', True))",
    )
    run.bare(*command, status=2)
    run(*command, status=2)
