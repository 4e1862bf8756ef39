"""Copies as the frameworks make them, with their own pools on. The protocol is that of copies.cpp.

copy_worker.py torch|cupy|numba|jax
"""

import json
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

import numpy

# Takes the host's arrays to the device, and takes what that gives back to the host. Both wait for the end.
Trip = tuple[Callable[[list[Any]], list[Any]], Callable[[list[Any]], list[Any]]]
# Two times in seconds, and a checksum.
Answer = tuple[list[float], int]
# Enough to fill the queues of all workers twice.
LOADER_BATCHES = 24
# The weights of a transformer layer of width 1024, in 32-bit floats.
LAYER = [3 * 1024 * 1024, 3 * 1024, 1024 * 1024, 1024, 4096 * 1024, 4096, 4096 * 1024, 1024]


def waiting(function: Callable[[Any], Any], wait: Callable[[], Any]) -> Callable[[list[Any]], list[Any]]:
    def for_all(arrays: list[Any]) -> list[Any]:
        results = [function(array) for array in arrays]
        wait()
        return results

    return for_all


def torch_trip() -> Trip:
    import torch

    wait = torch.cuda.synchronize
    return waiting(lambda array: torch.from_numpy(array).cuda(), wait), waiting(lambda each: each.cpu().numpy(), wait)


def cupy_trip() -> Trip:
    import cupy

    wait = cupy.cuda.runtime.deviceSynchronize
    return waiting(cupy.asarray, wait), waiting(lambda each: each.get(), wait)


def numba_trip() -> Trip:
    # Numba still asks for this name, which NumPy has dropped.
    vars(numpy)["row_stack"] = numpy.vstack
    from numba import cuda

    return waiting(cuda.to_device, cuda.synchronize), waiting(lambda each: each.copy_to_host(), cuda.synchronize)


def jax_trip() -> Trip:
    import jax

    return lambda arrays: jax.block_until_ready(jax.device_put(arrays)), jax.device_get


def host_arrays(kind: str, size: int) -> list[Any]:
    lengths = LAYER * round(size / 4 / sum(LAYER)) if kind == "weights" else [size // 4]
    return [numpy.arange(length, dtype=numpy.float32) for length in lengths]


def round_trip(trip: Trip, arrays: list[Any]) -> Answer:
    send, fetch = trip
    start = time.perf_counter()
    on_device = send(arrays)
    sent = time.perf_counter()
    back = fetch(on_device)
    return [sent - start, time.perf_counter() - sent], sum(zlib.crc32(array) for array in back)


def two_epochs(batch_bytes: int) -> Answer:
    """A pinning DataLoader forks its workers for each epoch, the second time with its batches still pinned."""
    import torch

    rows = torch.arange(batch_bytes // 4, dtype=torch.float32).expand(LOADER_BATCHES, -1)
    batches = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(rows), num_workers=6, pin_memory=True, multiprocessing_context="fork"
    )
    seconds, total = [], 0
    for _ in range(2):
        start = time.perf_counter()
        total += int(sum(batch.cuda(non_blocking=True).long().sum() for (batch,) in batches))
        seconds.append(time.perf_counter() - start)
    return seconds, total


def main() -> None:
    trip = {"torch": torch_trip, "cupy": cupy_trip, "numba": numba_trip, "jax": jax_trip}[sys.argv[1]]()
    round_trip(trip, host_arrays("array", 4))
    print("{}", flush=True)
    for line in sys.stdin:
        kind, size, _ = line.split()
        seconds, result = two_epochs(int(size)) if kind == "loader" else round_trip(trip, host_arrays(kind, int(size)))
        names = ["epoch 1", "epoch 2"] if kind == "loader" else ["to GPU", "from GPU"]
        figures = {name: each * 1e6 for name, each in zip(names, seconds, strict=True)}
        print(json.dumps({"result": result, "figures": figures}), flush=True)


if __name__ == "__main__":
    main()
