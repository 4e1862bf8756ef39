"""Each exception to the rule that default settings are never much slower than bare. The first that matches applies."""

from verdicts import KnownLoss

KNOWN_LOSSES = [
    KnownLoss(["pairs/*-64K-*", "pairs/*-1M-*", "pairs/*-kernels", "pairs/managed-*"], "provisional", ratio=100),
    KnownLoss(["managed/*"], "provisional"),
    KnownLoss(["awkward/neighbour-stopped"], "provisional", spare=1.1e6),
    KnownLoss(["awkward/*"], "provisional", spare=3e3),
]
