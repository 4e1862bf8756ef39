"""Each exception to the rule that default settings are never much slower than bare. The first that matches applies."""

from plan import MILLISECOND
from verdicts import KnownLoss

KNOWN_LOSSES = [
    KnownLoss(
        [*(f"pairs/device-{size}-kernels" for size in ("2M", "16M", "256M", "4G")), "pairs/managed-*-kernels"],
        "the driver's free holds back the other thread's launches, while cupool's lets them run and waits for them",
        spare=2 * MILLISECOND,
    ),
    KnownLoss(
        [f"pairs/{kind}-{size}-among" for kind in ("device", "pinned") for size in ("4K", "64K")],
        "the driver does not clear a small block in a page that is in use",
        spare=15,
    ),
    KnownLoss(
        [f"pairs/{kind}-1M-{company}" for kind in ("device", "pinned") for company in ("beside", "among", "shared")],
        "the driver does not clear a small block in a page that is in use",
        spare=200,
    ),
    KnownLoss(
        ["pairs/managed-*M-*", "pairs/managed-4G-*"],
        "a managed block that is never touched costs the driver no pages, while cupool has to look for them",
        spare=30,
    ),
    KnownLoss(
        [
            "managed/hidden-input-*",
            "managed/host-*M",
            "managed/in-and-out-*M",
            "managed/alternating-*M",
            "managed/prefetched-*M",
            "managed/shared-page-*",
            "managed/read-mostly-*",
            "managed/mem-info-*",
        ],
        "cupool steps aside, but looks at each block's pages, and clears the driver's small blocks",
    ),
    KnownLoss(["managed/cupy"], "CuPy's own pool, which is the rival here, does not clear its blocks", ratio=2.2),
    KnownLoss(["managed/async-mem-info-*"], "each query makes cupool trim the default pool first"),
    KnownLoss(
        ["copies/pin-cached-*", "copies/pin-live-*", "copies/one-core-pin-live-*"],
        "a fork has to take the pinned segments out of use, so that the child keeps its bytes",
        spare=2 * MILLISECOND,
    ),
    KnownLoss(
        ["mpi/mvapich-small-churn"],
        "MVAPICH uses IPC only for an address that it has seen before, and clearing in batches seldom repeats one",
        spare=1.2 * MILLISECOND,
    ),
    KnownLoss(
        ["awkward/release-first", "awkward/release-empty-cache"],
        "the driver's first stream-ordered free in a process is slow",
        spare=20 * MILLISECOND,
    ),
    KnownLoss(["awkward/pointer-query"], "the pool's look-up comes on top of the driver's", spare=0.1),
    KnownLoss(["awkward/pairs-beside-capture"], "during a capture, a free waits by a real allocation and free", 2),
    KnownLoss(["awkward/copy-few"], "it ends just after staging has pinned its ring", spare=5 * MILLISECOND),
    KnownLoss(["awkward/pin-few"], "each set of pinning flags gets a first page of its own", spare=4 * MILLISECOND),
    KnownLoss(
        ["awkward/dma-buf", "awkward/unseen-capture-free", "awkward/pending-cancellation"],
        "it makes only a few calls, and the first allocation starts cupool's threads",
        spare=3 * MILLISECOND,
    ),
]
