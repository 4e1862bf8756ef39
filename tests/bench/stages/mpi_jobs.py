"""Two ranks on one GPU, under UCX, Open MPI and MVAPICH. tests/mpi/loads.cu describes the loads."""

import shutil
from functools import partial

from mpi.programs import LINK_ORDERS, MAIN_ORDER
from mpi.session import Jobs
from mpi.stacks import Stack, all_stacks
from plan import DEVICE_SEGMENT, NO_SLOWER, Bound, Group, Load, Machine, bare_and_cupool
from sessions import TESTS

RATIOS = {
    "host-ping-pong": NO_SLOWER,
    "device-ping-pong": NO_SLOWER,
    "small-churn": 1,
    "large-churn": 1,
    "halo-1-stage": 1,
    "halo-4-stages": 1,
}
FOOTPRINTS = ["small-footprint", "large-footprint"]
# It allows one segment for each rank.
FOOTPRINT = Bound(1.2, "peak memory", spare=2 * DEVICE_SEGMENT)
LINK_ORDER_LOADS = ["staged-exchange", "device-ping-pong"]
# Where its memory happens to lie makes a process a few percent faster or slower for life, so several take part.
JOBS = 3


def groups_of(stack: Stack) -> list[Group]:
    lacks = [f"{stack.name} from scripts/setup-mpi"] * (not stack.is_installed()) + ["nvcc"] * (
        not shutil.which("nvcc")
    )

    def only_once(prefix: str, names: list[str], *bounds: Bound) -> list[Load]:
        return [Load(f"{prefix}-{name}", name, bounds, times=[], once=True) for name in names]

    # The footprints come first, so that each gets a job that has nothing cached yet.
    loads = only_once(stack.name, FOOTPRINTS, FOOTPRINT)
    loads += [Load(f"{stack.name}-{name}", name, [Bound(ratio)]) for name, ratio in RATIOS.items()]
    timed = Group(bare_and_cupool(partial(Jobs, stack, MAIN_ORDER, JOBS)), loads, 2 * JOBS, JOBS, lacks=lacks)
    return [timed] + [
        Group(
            bare_and_cupool(partial(Jobs, stack, order, 1)),
            only_once(f"{stack.name}-{order}", LINK_ORDER_LOADS),
            lacks=lacks,
        )
        for order in LINK_ORDERS
        if stack.launcher and order != MAIN_ORDER
    ]


def groups(_: Machine) -> list[Group]:
    return [group for stack in all_stacks(TESTS.parent / ".deps/mpi") for group in groups_of(stack)]
