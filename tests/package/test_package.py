"""Installs each package outside the checkout and runs the main job from it, on the simulated driver."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, DATA, LIBRARY, ROOT, Runner, device_pool, program

pytestmark = pytest.mark.package
PORTABLE = ROOT / "build-portable"
TOOLCHAIN = (ROOT / ".deps/toolchain").resolve()
OLD_GLIBC = TOOLCHAIN / f"{platform.machine()}-conda-linux-gnu/sysroot/lib64"
# What a user on a cluster does not have.
WITHHELD = ["sudo", "apt-get", "cc", "gcc", "c++", "g++", "as", "ld", "make", "ninja", "cmake", "python3", "pip"]
CONSUMER = """
cmake_minimum_required(VERSION 3.25)
project(consumer C)
find_package(cupool REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer cupool::cupool)
"""


def check_tree(run, prefix, job=None):
    run.bare(prefix / "bin/cupool", "run", "--report", "r.json", "--", job or program("demo_driver"))
    assert device_pool(run.read("r.json"))["hits"] > 490
    assert "Consistency" in run.bare(prefix / "bin/cupool", "report", "--check", "r.json").stdout
    for path in ("include/cupool.h", "share/man/man1/cupool.1", "share/doc/cupool/notices/*spdlog*"):
        assert list(prefix.glob(path))
    (run.folder / "r.json").unlink()


def pip_install(run, name, source):
    run.bare(sys.executable, "-m", "venv", name)
    run.bare(run.folder / name / "bin/python", "-m", "pip", "install", source, timeout=1500, PYTHONPATH="")
    return run.folder / name


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The packages, built by the route for a user with no root."""
    run = Runner(tmp_path_factory.mktemp("packages"), driver=None)
    for name in WITHHELD:
        (run.folder / name).write_text(f"#!/bin/sh\necho 'there is no {name}' >&2\nexit 127\n")
        (run.folder / name).chmod(0o755)
    run.bare(ROOT / "scripts/package", run.folder / "dist", timeout=1500, PATH=f"{run.folder}:{os.environ['PATH']}")
    return run.folder / "dist"


def untar(run, dist):
    (tarball,) = dist.glob("*.tar.gz")
    run.bare("tar", "xf", tarball)
    return run.folder / tarball.name.removesuffix(".tar.gz")


def put_on_old_glibc(run, executable, *more_folders):
    patchelf = TOOLCHAIN / "bin/patchelf"
    run.bare(patchelf, "--set-interpreter", next(OLD_GLIBC.glob("ld-linux-*")), executable)
    run.bare(patchelf, "--force-rpath", "--add-rpath", ":".join(map(str, [OLD_GLIBC, *more_folders])), executable)
    return executable


@pytest.fixture
def old(run, dist):
    """The tarball's tree, whose command gets glibc 2.28 and no other library from outside, as on a bare system."""
    run.bare(TOOLCHAIN / "bin/ninja", "-C", PORTABLE, "demo_driver", timeout=1500)
    run.driver = PORTABLE / "tests/sim"
    prefix = untar(run, dist)
    command = put_on_old_glibc(run, prefix / "bin/cupool")
    loaded = re.findall(r"(/\S+) \(0x", run.bare(command, LD_TRACE_LOADED_OBJECTS=1).stdout)
    assert {Path(path).resolve().parent for path in loaded} == {OLD_GLIBC.resolve(), prefix / "lib/cupool"}
    return prefix


def test_installed_tree_can_be_moved(run):
    run.bare("cmake", "--install", BUILD, "--prefix", run.folder / "first")
    prefix = (run.folder / "first").rename(run.folder / "moved tree")
    check_tree(run, prefix)
    (run.folder / "CMakeLists.txt").write_text(CONSUMER)
    (run.folder / "main.c").write_text("#include <cupool.h>\nint main(void) { return cupool_check(); }\n")
    run.bare("cmake", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}")
    run.bare("cmake", "--build", "b")
    run.bare("b/consumer")


def test_tarball_deb_and_wheel(run, dist):
    (deb,), (wheel,) = dist.glob("*.deb"), dist.glob(f"*-manylinux_2_28_{platform.machine()}.whl")
    run.bare("dpkg-deb", "--extract", deb, "root")
    for prefix in (untar(run, dist), run.folder / "root/usr", pip_install(run, "from-wheel", wheel)):
        check_tree(run, prefix)
        assert list(prefix.glob("share/doc/cupool/notices/elfutils-*/COPYING*"))
        binaries = prefix / "bin/cupool", prefix / "lib/libcupool.so", *prefix.glob("lib/cupool/*")
        headers = run.bare("readelf", "--dynamic", "--version-info", *binaries).stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
        assert all(re.fullmatch(r"\$ORIGIN[^:]*", path) for path in re.findall(r"r(?:un)?path: \[(.*)\]", headers))


def test_the_packaged_library_needs_only_glibc(run, dist):
    dynamic = run.bare("readelf", "--dynamic", untar(run, dist) / "lib/libcupool.so").stdout
    needed = {name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) if not name.startswith("ld-linux")}
    assert needed == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def test_the_main_job_on_the_old_glibc(run, old):
    job, command = PORTABLE / "tests/demo_driver", old / "bin/cupool"
    assert f"{OLD_GLIBC}/libdl.so.2" in run(job, preload=[str(old / "lib/libcupool.so")], LD_DEBUG="libs").stderr
    check_tree(run, old, job)
    assert "interception works" in run.bare(command, "doctor", job).stdout
    run.bare(command, "run", "--stacks", "--report", "r.json", "--", job)
    sites = run.bare(command, "report", "r.json").stdout
    assert "main in demo_driver+0x" in sites
    assert "libc" not in sites
    (run.folder / "t.csv").write_text((DATA / "trace-v1.csv").read_text(), encoding="utf-16")
    assert "Consistency" in run.bare(command, "replay", "t.csv").stdout


def test_libdl_may_come_before_cupool(run, old):
    run(PORTABLE / "tests/demo_driver", preload=["libdl.so.2", str(old / "lib/libcupool.so")], report="r.json")
    assert device_pool(run.read("r.json"))["hits"] > 490


def test_doctor_names_the_old_glibc(run, old):
    if tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 34):
        pytest.skip("this machine's own binaries may load there")
    cause = r" needs glibc 2\.\d+, and this machine's glibc 2\.28 is too old"
    assert re.search("it" + cause, run.bare(old / "bin/cupool", "doctor", program("demo_driver"), status=1).stdout)
    shutil.copy(LIBRARY, old / "lib")
    assert re.search("the library" + cause, run.bare(old / "bin/cupool", "doctor", status=1).stdout)


def test_the_preload_suite_on_the_old_glibc(run, dist):
    run.bare(TOOLCHAIN / "bin/ninja", "-C", PORTABLE, "test_programs", timeout=1500)
    suites = [ROOT / f"tests/preload/test_{name}.py" for name in ("interposition", "library_starts", "process")]
    # Some of those tests load the driver into the Python that runs them.
    python = put_on_old_glibc(run, shutil.copy(TOOLCHAIN / "bin/python3", run.folder), TOOLCHAIN / "lib")
    home = {"PYTHONHOME": TOOLCHAIN, "PYTHONDONTWRITEBYTECODE": 1}
    assert (
        run.bare(python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))", **home).stdout == "glibc 2.28\n"
    )
    chosen = "not needs_only_libc"  # Its counterpart is above.
    run.bare(python, "-m", "pytest", "-q", "-k", chosen, *suites, timeout=1500, BUILD_DIR=PORTABLE, **home)


def test_pip_install_from_git(run):
    if subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True).returncode != 0:
        pytest.skip("not a git checkout")
    check_tree(run, pip_install(run, "from-git", f"git+file://{ROOT}"))


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-g++"), reason="no cross compiler")
def test_aarch64_under_qemu(run):
    build = ROOT / "build-aarch64"
    options = "-DCUPOOL_TESTS=ON", "-DCUPOOL_COMMAND=OFF", "-DCUPOOL_WERROR=ON"
    run.bare("cmake", "-S", ROOT, "-B", build, "--toolchain", ROOT / "cmake/aarch64.cmake", *options)
    targets = "cupool_library", "lookups", "lookalike1", "stress", "patcher", "variables_program"
    targets += "profiled_plugin_host", "early_look_up"
    run.bare("cmake", "--build", build, "--parallel", 2, "--target", *targets, timeout=1500)
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={build}/tests/sim"]
    qemu += ["-E", f"LD_PRELOAD={build}/libcupool.so"]
    run.bare(*qemu, build / "tests/lookups", build / "tests/liblookalike1.so", "preloaded", report="r.json")
    assert device_pool(run.read("r.json"))["hits"] == 2
    assert run.bare(*qemu, build / "tests/variables_program").stdout == "1 2 3 from 1\n"
    run.bare(*qemu, build / "tests/profiled_plugin_host", build / "tests/libearly_look_up.so", report="p.json")
    assert device_pool(run.read("p.json"))["frees"] == 2
    # These start files bind the name at its first call, where cupool's resolver would run without the loader's lock.
    bindings = run.bare(*qemu, "-E", "LD_DEBUG=bindings", build / "tests/variables_program").stderr
    relocation, constructors = bindings.split("calling init", 1)
    assert "`__gmon_start__'" in relocation and "`__gmon_start__'" not in constructors
    assert "14 calls and no other" in run.bare(*qemu, build / "tests/patcher", "next").stdout
    assert "corrupt_words 0" in run.bare(*qemu, build / "tests/stress", 4, 2000, "capture", stacks="on").stdout
