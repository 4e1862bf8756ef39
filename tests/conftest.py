"""Runs programs under the real library. BUILD_DIR names the build, and SANITIZER_RUNTIME what must load first."""

import json
import lzma
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
LIBRARY = str(BUILD / "libcupool.so")
COMMAND = str(BUILD / "cupool")
DATA = ROOT / "tests/data"
SANITIZER = os.environ.get("SANITIZER_RUNTIME", "")
MIB = 1 << 20
# For loads that need the cache to hold most of the memory.
LARGE_CACHE = {"cache_limit": "none", "pinned_cache_limit": "none"}
TRACES = ["resnet", "transformer", "two-models", "gpt2-training", "gpt2-generation", "fcn", "cupy"]
# No rule was tuned on these.
HELD_OUT_TRACES = ["bert", "detection", "llama", "sparse", "xgboost"]

unsanitized = pytest.mark.skipif(bool(SANITIZER), reason="does not work under a sanitizer")
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="staging needs a second core")


def program(name):
    return str(BUILD / "tests" / name)


def answer_cases(*topics):
    sources = "".join((ROOT / f"tests/answers/{topic}.cpp").read_text() for topic in topics)
    return re.findall(r"^CASE\((\w+)\)", sources, re.MULTILINE)


def read_trace(name):
    plain = DATA / f"{name}.csv"
    return plain.read_text() if plain.exists() else lzma.decompress((DATA / f"{name}.csv.xz").read_bytes()).decode()


def pool_of(kind, report):
    return next(pool for pool in report["pools"] if pool["kind"] == kind)


def device_pool(report):
    return pool_of("device", report)


class Runner:
    """Keyword arguments in lower case are CUPOOL_ settings; those in upper case are other variables."""

    def __init__(self, folder, driver):
        self.folder = folder
        self.driver = driver

    def environment(self, preload, variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUPOOL_")}
        if self.driver:
            inherited["LD_LIBRARY_PATH"] = program(self.driver)
        if preload:
            inherited["LD_PRELOAD"] = " ".join(filter(None, [SANITIZER, *preload]))
        named = {f"CUPOOL_{key.rstrip('_').upper()}" if key.islower() else key: key for key in variables}
        return inherited | {name: str(variables[key]) for name, key in named.items()}

    def __call__(self, *command, preload=(LIBRARY,), status=0, timeout=120, **variables):
        result = subprocess.run(
            [str(word) for word in command],
            env=self.environment(preload, variables),
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            stdin=subprocess.DEVNULL,
        )
        assert status is None or result.returncode == status, result.stdout[-2000:] + result.stderr[-3000:]
        return result

    def bare(self, *command, **variables):
        return self(*command, preload=(), **variables)

    def cupool(self, *arguments, **variables):
        return self.bare(COMMAND, *arguments, **variables)

    def scenario(self, name, **variables):
        """The exit report, which must be consistent, with the program's stderr added."""
        result = self(program("scenarios"), name, **{"report": "report.json", "strict": "on", **variables})
        report = self.read("report.json")
        assert report["consistency"] == {"ok": True, "violations": []}
        return report | {"stderr": result.stderr}

    def stay(self, **variables):
        process = subprocess.Popen(
            [program("scenarios"), "stay"],
            env=self.environment([LIBRARY], variables),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdout.readline() == b"ready\n"
        # cupool's threads listen only once they have had a first turn, after which they sleep.
        tasks = Path(f"/proc/{process.pid}/task")
        deadline = time.monotonic() + 120
        while not all("S (sleeping)" in status.read_text() for status in tasks.glob("*/status")):
            assert time.monotonic() < deadline, "a thread never went to sleep"
            time.sleep(0.001)
        return process

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture
def run(tmp_path):
    """On the simulated driver."""
    return Runner(tmp_path, "sim")
