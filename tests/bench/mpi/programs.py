"""Builds the test program against one stack, in each link order."""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from sessions import TESTS, Broken

from mpi.stacks import Stack

SOURCES = TESTS / "mpi"
# The order in which the program's cudaFree is libmpi's wrapper, if there is one.
MAIN_ORDER = "mpi-then-shared"
LINK_ORDERS = [MAIN_ORDER, "shared-then-mpi", "mpi-then-static", "static-then-mpi"]


def run_tool(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    if result.returncode:
        raise Broken(f"could not be built: {' '.join(map(str, command))}\n{result.stdout[-1500:]}")
    return result.stdout


@cache
def runtime_folder() -> Path:
    """Where nvcc itself would take the runtime from."""
    steps = run_tool("nvcc", "--dryrun", SOURCES / "loads.cu")
    for folder in map(Path, re.findall(r'-L"?([^"\s]+)', steps)):
        if (folder / "libcudart_static.a").exists():
            return folder.resolve()
    raise Broken("could not be built: none of nvcc's library folders has libcudart_static.a")


@cache
def work_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts until the run ends."""
    folder = tempfile.TemporaryDirectory()
    # MVAPICH opens the driver by this name, which only a development package installs.
    finder = "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())"
    driver = re.findall(r"/\S*/libcuda\.so\S*", run_tool(sys.executable, "-c", finder))[0]
    Path(folder.name, "libcuda.so").symlink_to(driver)
    return folder


@cache
def object_file(source: str, name: str, *flags: str) -> Path:
    target = Path(work_folder().name, f"{name}.o")
    run_tool("nvcc", "-std=c++20", "-O2", f"-I{TESTS.parent}", *flags, "-c", SOURCES / source, "-o", target)
    return target


def program_for(stack: Stack, order: str) -> Path:
    program = Path(work_folder().name, f"{stack.name}-{order}")
    if program.exists():
        return program
    # Only the loads have kernels. The rest compiles faster as C++.
    sources = [
        ("loads.cu", "loads", "-arch=native"),
        ("rank.cu", "rank", "-x", "c++"),
        ("mpi_link.cu" if stack.launcher else "ucp_link.cu", stack.name, "-x", "c++", f"-I{stack.prefix}/include"),
    ]
    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(lambda arguments: object_file(*arguments), sources))
    runtime = runtime_folder()
    parts = {"mpi": stack.libraries, "shared": [runtime / "libcudart.so"], "static": [runtime / "libcudart_static.a"]}
    libraries = [library for part in order.split("-then-") for library in parts[part]]
    # The stack's own dependencies are the loader's business, and -rdynamic names the frames of a hang.
    flags = ["-Wl,--no-as-needed,--allow-shlib-undefined", f"-Wl,-rpath,{runtime}", "-rdynamic"]
    # g++ links it, because nvcc always puts the runtime last.
    run_tool("g++", *flags, *objects, *libraries, "-ldl", "-lrt", "-pthread", "-o", program)
    return program
