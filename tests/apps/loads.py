"""One run of a third-party package, used as its manual shows: loads.py NAME.

Its last line has the load's result, the time of its main phase and its peak memory, for tests/bench/run.py.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Takes a number of steps and gives the result, which it can only do once the GPU has finished.
Load = Callable[[int], float]


def pycuda_solver(own_pool: bool = False) -> Load:
    """Conjugate gradients on a diagonal system, which is too ill-conditioned to converge early."""
    import numpy as np
    import pycuda.autoinit  # noqa: F401
    from pycuda import driver, gpuarray, tools

    allocator = tools.DeviceMemoryPool().allocate if own_pool else driver.mem_alloc
    size = 1 << 20
    matrix = gpuarray.to_gpu(np.geomspace(1, 1e6, size), allocator)
    right = gpuarray.to_gpu(np.random.default_rng(0).standard_normal(size), allocator)

    def dot(one: Any, other: Any) -> float:
        return float(gpuarray.dot(one, other).get())

    def solve(steps: int) -> float:
        solution, residual, direction = gpuarray.zeros_like(right), right, right
        norm = dot(residual, residual)
        for _ in range(steps):
            product = matrix * direction
            length = norm / dot(direction, product)
            solution = solution + length * direction
            residual = residual - length * product
            norm, previous = dot(residual, residual), norm
            direction = residual + (norm / previous) * direction
        return dot(solution, solution)

    return solve


def numba_ufuncs() -> Load:
    """A chain of ufuncs on device arrays, each of which allocates its result."""
    import numpy as np

    # Numba's CUDA target still refers to this name, which NumPy has dropped.
    vars(np).setdefault("row_stack", np.vstack)
    from numba import cuda, vectorize

    ufunc = vectorize(["float32(float32, float32)"], target="cuda")

    def force(position: float, anchor: float) -> float:
        return anchor - position

    def advance(value: float, rate: float) -> float:
        return value + 0.01 * rate

    force_on, advanced = ufunc(force), ufunc(advance)
    generator = np.random.default_rng(0)
    anchors, start, speeds = (cuda.to_device(generator.random(1 << 20, dtype=np.float32)) for _ in range(3))

    def integrate(steps: int) -> float:
        position, speed = start, speeds
        for _ in range(steps):
            speed = advanced(speed, force_on(position, anchors))
            position = advanced(position, speed)
        return float(position.copy_to_host().sum(dtype=np.float64))

    return integrate


def xgboost_training() -> Load:
    """Histogram trees on half a million rows, from the host's arrays to a prediction."""
    import numpy as np
    import xgboost

    features = np.random.default_rng(0).standard_normal((500_000, 50), dtype=np.float32)
    labels = (features[:, 0] * features[:, 1] + np.sin(features[:, 2:10]).sum(axis=1) > 0).astype(np.float32)
    parameters = {"device": "cuda", "tree_method": "hist", "objective": "binary:logistic", "max_depth": 8}

    def train(steps: int) -> float:
        data = xgboost.DMatrix(features, label=labels)
        return float(xgboost.train(parameters, data, num_boost_round=steps).predict(data).sum(dtype=np.float64))

    return train


def torch_training() -> Load:
    """ResNet-50 with batches of 64 that come from pageable memory, as a loader gives them by default."""
    import torch
    import torchvision

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    model = torchvision.models.resnet50().cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(64, 3, 224, 224), torch.randint(1000, (64,))

    def train(steps: int) -> float:
        for _ in range(steps):
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return float(loss.item())

    return train


def cupy_images() -> Load:
    """Smooths an image, finds its edges and sorts their strengths."""
    import cupy
    import numpy as np
    from cupyx.scipy import ndimage

    image = cupy.asarray(np.random.default_rng(0).random((2048, 2048), dtype=np.float32))

    def process(steps: int) -> float:
        total = 0.0
        for step in range(steps):
            smooth = ndimage.gaussian_filter(image + step, 2)
            edges = cupy.hypot(ndimage.sobel(smooth, axis=0), ndimage.sobel(smooth, axis=1))
            total += float(cupy.sort(edges.ravel())[edges.size // 2])
        return total

    return process


def keops_mean_shift() -> Load:
    """Mean-shift clustering of NumPy arrays, where each reduction takes its own device buffer."""
    import numpy as np
    from pykeops.numpy import LazyTensor

    cloud = np.random.default_rng(0).standard_normal((10_000, 3), dtype=np.float32)

    def shift(steps: int) -> float:
        points = cloud
        for _ in range(steps):
            sources = LazyTensor(cloud[None, :, :])
            weights = (-((LazyTensor(points[:, None, :]) - sources) ** 2).sum(-1)).exp()
            points = (weights * sources).sum(axis=1) / weights.sum(axis=1)
        return float(points.sum(dtype=np.float64))

    return shift


def numcu_reconstruction(side: int) -> Load:
    """Multiplicative updates of an image. NumCu keeps every array, each result included, in managed memory."""
    import numcu
    import numpy as np

    generator = np.random.default_rng(0)
    counts, gain, background = (
        numcu.asarray(generator.random((side, side), dtype=np.float32) + low) for low in (2, 1, 0)
    )

    def reconstruct(steps: int) -> float:
        estimate = gain
        for _ in range(steps):
            expected = numcu.add(numcu.mul(estimate, gain), background)
            estimate = numcu.mul(estimate, numcu.div(counts, expected))
        return float(np.asarray(estimate).sum(dtype=np.float64))

    return reconstruct


def cudf_queries(own_pool: bool = False) -> Load:
    """Filters two million sales, joins them to their products, and ranks the categories."""
    import numpy as np

    vars(np).setdefault("row_stack", np.vstack)
    import cudf
    import rmm

    if own_pool:
        rmm.reinitialize(pool_allocator=True)
    generator, rows, kinds = np.random.default_rng(0), 2_000_000, 50_000
    sales = cudf.DataFrame(
        {"product": generator.integers(kinds, size=rows), "count": generator.integers(100, size=rows)}
    )
    products = cudf.DataFrame(
        {"product": np.arange(kinds), "category": generator.integers(500, size=kinds), "price": np.arange(kinds) % 977}
    )

    def query(steps: int) -> float:
        total = 0
        for step in range(steps):
            sold = sales[sales["count"] > step % 50].merge(products, on="product")
            sold["revenue"] = sold["count"] * sold["price"]
            ranking = sold.groupby("category").agg({"revenue": "sum", "count": "max"}).sort_values("revenue")
            total += int(ranking["revenue"].tail(10).sum())
        return float(total)

    return query


@dataclass(frozen=True)
class Application:
    make: Callable[[], Load]
    steps: int  # Meant to take about a second.


APPLICATIONS = {
    "pycuda": Application(pycuda_solver, 1000),
    "pycuda-own-pool": Application(lambda: pycuda_solver(own_pool=True), 1000),
    "numba": Application(numba_ufuncs, 1000),
    "xgboost": Application(xgboost_training, 200),
    "pytorch": Application(torch_training, 30),
    "cupy": Application(cupy_images, 1000),
    "keops": Application(keops_mean_shift, 500),
    "numcu": Application(lambda: numcu_reconstruction(512), 300),
    "numcu-large": Application(lambda: numcu_reconstruction(2048), 20),
    "cudf": Application(cudf_queries, 100),
    "cudf-own-pool": Application(lambda: cudf_queries(own_pool=True), 100),
}
# Enough to compile every kernel, which then counts only in the time of the whole process.
WARM_UP_STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=APPLICATIONS)
    application = APPLICATIONS[parser.parse_args().name]
    load = application.make()
    load(WARM_UP_STEPS)
    start = time.perf_counter()
    result = load(application.steps)
    microseconds = (time.perf_counter() - start) * 1e6
    resident_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"result": repr(result), "figures": {"main phase": microseconds, "host memory": resident_bytes}}))


if __name__ == "__main__":
    main()
