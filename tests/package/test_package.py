"""Installs each package outside the checkout and runs the main job from it, on the simulated driver."""

import shutil
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, device_pool, program

pytestmark = pytest.mark.package
CONSUMER = """
cmake_minimum_required(VERSION 3.25)
project(consumer C)
find_package(cupool REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer cupool::cupool)
"""


def check_tree(run, prefix):
    run.bare(prefix / "bin/cupool", "run", "--report", "r.json", "--", program("demo_driver"))
    assert device_pool(run.read("r.json"))["hits"] > 490
    assert "Consistency" in run.bare(prefix / "bin/cupool", "report", "--check", "r.json").stdout
    for path in ("include/cupool.h", "share/man/man1/cupool.1", "share/doc/cupool/notices/libspdlog-dev.txt"):
        assert (prefix / path).exists()
    (run.folder / "r.json").unlink()


def pip_install(run, name, source):
    run.bare(sys.executable, "-m", "venv", name)
    run.bare(run.folder / name / "bin/python", "-m", "pip", "install", source, timeout=1500, PYTHONPATH="")
    return run.folder / name


def test_installed_tree_can_be_moved(run):
    run.bare("cmake", "--install", BUILD, "--prefix", run.folder / "first")
    prefix = (run.folder / "first").rename(run.folder / "moved tree")
    check_tree(run, prefix)
    (run.folder / "CMakeLists.txt").write_text(CONSUMER)
    (run.folder / "main.c").write_text("#include <cupool.h>\nint main(void) { return cupool_check(); }\n")
    run.bare("cmake", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}")
    run.bare("cmake", "--build", "b")
    run.bare("b/consumer")


def test_tarball_deb_and_wheel(run):
    run.bare(ROOT / "scripts/package", run.folder / "dist", timeout=1500, PYTHONPATH="")
    tarball, deb, wheel = (next((run.folder / "dist").glob(kind)) for kind in ("*.tar.gz", "*.deb", "*.whl"))
    run.bare("tar", "xf", tarball)
    check_tree(run, run.folder / tarball.name.removesuffix(".tar.gz"))
    run.bare("dpkg-deb", "--extract", deb, "root")
    check_tree(run, run.folder / "root/usr")
    check_tree(run, pip_install(run, "from-wheel", wheel))


def test_pip_install_from_git(run):
    if subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True).returncode != 0:
        pytest.skip("not a git checkout")
    check_tree(run, pip_install(run, "from-git", f"git+file://{ROOT}"))


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-g++"), reason="no cross compiler")
def test_aarch64_under_qemu(run):
    build = ROOT / "build-aarch64"
    options = "-DCUPOOL_TESTS=ON", "-DCUPOOL_COMMAND=OFF", "-DCUPOOL_WERROR=ON"
    run.bare("cmake", "-S", ROOT, "-B", build, "--toolchain", ROOT / "cmake/aarch64.cmake", *options)
    targets = "cupool_library", "lookups", "lookalike1", "stress"
    run.bare("cmake", "--build", build, "--parallel", 2, "--target", *targets, timeout=1500)
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={build}/tests/sim"]
    qemu += ["-E", f"LD_PRELOAD={build}/libcupool.so"]
    run.bare(*qemu, build / "tests/lookups", build / "tests/liblookalike1.so", "preloaded", report="r.json")
    assert device_pool(run.read("r.json"))["hits"] == 2
    assert "corrupt_words 0" in run.bare(*qemu, build / "tests/stress", 4, 2000, "capture", stacks="on").stdout
