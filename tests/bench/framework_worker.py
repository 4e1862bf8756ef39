"""The benchmark's Python loads. The protocol is that of sampling.h.

framework_worker.py torch|cupy|cupy-pools|cupy-managed|cupy-managed-pool|cupy-managed-waiting-pool|ctypes
"""

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Load = Callable[[], dict[str, Any]]


def timed(step: Callable[[int], Any], finish: Callable[[], None], steps: int) -> Load:
    """A turn is `steps` steps, within which the host may run ahead."""

    def load() -> dict[str, Any]:
        finish()
        start = time.perf_counter()
        results = [step(number) for number in range(steps)]
        finish()
        microseconds = (time.perf_counter() - start) * 1e6 / steps
        return {"figures": {"time": microseconds}, "result": [float(result) for result in results]}

    return load


def torch_loads() -> dict[str, Load]:
    # cuBLAS is deterministic only with this.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    import torch
    import torchvision

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False

    def trainer(model: Any, batch: Callable[[int], tuple[Any, Any]]) -> Callable[[int], Any]:
        optimiser = torch.optim.SGD(model.cuda().parameters(), lr=0.01, momentum=0.9)

        def step(number: int) -> Any:
            inputs, labels = batch(number)
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            return loss.detach()

        return step

    images = torch.randn(64, 3, 224, 224).cuda(), torch.randint(1000, (64,)).cuda()
    tokens = torch.randint(32000, (16, 512)).cuda()
    lengths = [384, 512, 200, 448, 300, 256, 480, 340]
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    transformer = torch.nn.Sequential(
        torch.nn.Embedding(32000, 768), torch.nn.TransformerEncoder(layer, 8), torch.nn.Linear(768, 32000)
    )
    resnet_step = trainer(torchvision.models.resnet50(), lambda _: images)
    transformer_step = trainer(transformer, lambda step: (tokens[:, : lengths[step]], tokens[:, : lengths[step]]))
    return {
        "resnet": timed(resnet_step, torch.cuda.synchronize, 4),
        "transformer": timed(transformer_step, torch.cuda.synchronize, len(lengths)),
    }


def cupy_loads(pools: bool, steps: int = 100) -> dict[str, Load]:
    import cupy

    if not pools:
        cupy.cuda.set_allocator(None)
        cupy.cuda.set_pinned_memory_allocator(None)
    values = cupy.arange(4_000_000, dtype=cupy.int64) * 2654435761 % 1_000_003

    def step(number: int) -> Any:
        part = values[: 100_000 + number * 7919 * 131 % 3_900_000].astype(cupy.float32)
        mixed = cupy.sqrt(part * part + 1) - part / 3
        return (cupy.sort(mixed)[::7] * 2).max()

    return {"cupy": timed(step, cupy.cuda.runtime.deviceSynchronize, steps)}


def managed_cupy_loads(pool: bool, frees_wait: bool = False) -> dict[str, Load]:
    import cupy

    # Several times what the arrays take. Managed memory beyond what is free would be granted, and then paged.
    most_held = 1 << 30
    if cupy.cuda.runtime.memGetInfo()[0] < most_held:
        raise SystemExit(f"the load needs {most_held >> 20} MiB free on the card")
    own_pool = cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)
    own_pool.set_limit(size=most_held)
    cupy.cuda.set_allocator(own_pool.malloc if pool else cupy.cuda.malloc_managed)
    if frees_wait:
        # What any cache costs that keeps the wait of cudaFree.
        def wait(_: Any, **__: Any) -> None:
            cupy.cuda.runtime.deviceSynchronize()

        type("WaitingFree", (cupy.cuda.MemoryHook,), {"free_preprocess": wait})().__enter__()
    # The allocator stays as it has just been set. Bare, a step faults for tens of milliseconds, so there are few.
    return cupy_loads(pools=True, steps=12)


def ctypes_loads() -> dict[str, Load]:
    runtime = ctypes.CDLL("libcudart.so.13")
    size = ctypes.c_size_t(256 << 20)

    def call(name: str, *arguments: Any) -> None:
        if error := getattr(runtime, name)(*arguments):
            raise RuntimeError(f"{name} gave {error}")

    def load() -> dict[str, Any]:
        host, device = ctypes.c_void_p(), ctypes.c_void_p()
        call("cudaMallocHost", ctypes.byref(host), size)
        call("cudaMalloc", ctypes.byref(device), size)
        ctypes.memset(host, 7, size.value)

        def copy(_: int) -> int:
            call("cudaMemcpy", device, host, size, 1)
            call("cudaMemcpy", host, device, size, 2)
            return ctypes.string_at(host, 1)[0]

        answer = timed(copy, lambda: None, 4)()
        call("cudaFree", device)
        call("cudaFreeHost", host)
        return answer

    return {"ctypes-copy": load}


def main() -> None:
    makers: dict[str, Callable[[], dict[str, Load]]] = {
        "torch": torch_loads,
        "cupy": lambda: cupy_loads(pools=False),
        "cupy-pools": lambda: cupy_loads(pools=True),
        "cupy-managed": lambda: managed_cupy_loads(pool=False),
        "cupy-managed-pool": lambda: managed_cupy_loads(pool=True),
        "cupy-managed-waiting-pool": lambda: managed_cupy_loads(pool=True, frees_wait=True),
        "ctypes": ctypes_loads,
    }
    loads = makers[sys.argv[1]]()
    for load in loads.values():
        load()
    print("{}", flush=True)
    for name in sys.stdin:
        print(json.dumps(loads[name.strip()]()), flush=True)


if __name__ == "__main__":
    main()
