"""The unmodified third-party packages of tests/apps, each as a whole process."""

import shutil
import subprocess
from functools import partial

from plan import MIB, Bound, Group, Load, Machine, bare_and_cupool, missing_modules
from sessions import Answer, Process, script

MODULES = {
    "pycuda": ["pycuda"],
    "pycuda-own-pool": ["pycuda"],
    "numba": ["numba", "numba_cuda"],
    "xgboost": ["xgboost"],
    "pytorch": ["torch", "torchvision"],
    "cupy": ["cupy"],
    "keops": ["pykeops"],
    "numcu": ["numcu"],
    "numcu-large": ["numcu"],
    "cudf": ["cudf"],
    "cudf-own-pool": ["cudf"],
}
TIMES = ["main phase", "whole process"]
# Whole runs differ by about this much from each other.
NOISE = 1.03


class WatchedProcess(Process):
    """Samples the card's memory from outside. A peak that is shorter than the interval can be missed."""

    def turn(self, request: str) -> Answer:
        query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=50"]
        with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
            assert watcher.stdout
            try:
                before = int(watcher.stdout.readline())
                answer = super().turn(request)
            finally:
                watcher.terminate()
            peak = max([before, *map(int, watcher.stdout.read().split())])
        return Answer(answer.result, answer.figures | {"GPU memory": (peak - before) * MIB})


def application(program: str, name: str, times: list[str], lacks: list[str]) -> Group:
    contenders = bare_and_cupool(partial(WatchedProcess, script(program)))
    return Group(contenders, [Load(name, name, [Bound(NOISE, time) for time in times], times=times)], lacks=lacks)


def groups(_: Machine) -> list[Group]:
    hugging_face_phases = ["save", "load", "to the CPU", "offloaded steps", "whole process"]
    lacks_llama_cpp = missing_modules("gguf") + ["llama-simple"] * (shutil.which("llama-simple") is None)
    return [
        *(application("apps/loads.py", name, TIMES, missing_modules(*modules)) for name, modules in MODULES.items()),
        application(
            "apps/models.py", "hugging-face", hugging_face_phases, missing_modules("transformers", "accelerate")
        ),
        application("apps/models.py", "llama-cpp", ["load", "llama-simple"], lacks_llama_cpp),
    ]
