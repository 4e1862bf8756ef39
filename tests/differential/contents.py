"""How much the driver fixes about a block's bytes, and so how much of a read can be compared."""

import re
from enum import Enum, auto


class Contents(Enum):
    EXACT = auto()
    # Exact, and one value throughout.
    UNIFORM = auto()
    # One value throughout, but a race decides which.
    WHOLE = auto()
    # A small new block: zeros, or what an earlier block left in that place.
    NEW = auto()
    UNKNOWN = auto()

    def is_exact(self) -> bool:
        return self in (Contents.EXACT, Contents.UNIFORM)

    def is_one_value(self) -> bool:
        return self in (Contents.UNIFORM, Contents.WHOLE)

    def after_write(self, written: "Contents", every_byte: bool) -> "Contents":
        if every_byte:
            return written
        return Contents.EXACT if self.is_exact() and written.is_exact() else Contents.UNKNOWN

    def comparable_part(self, seen: str) -> str:
        """`seen` is the interpreter's line, which lists each result of a repeated operation once."""
        if self is Contents.WHOLE:
            seen = re.sub(r"mixed \d+", TORN, re.sub(r"all \d+", "whole", seen))
        elif self is Contents.NEW:
            seen = re.sub(r"mixed \d+|all [1-9]\d*", OLD_BYTES, seen)
        elif self is Contents.UNKNOWN:
            seen = re.sub(r"(mixed|all) \d+", "some bytes", seen)
        return " | ".join(sorted(set(seen.split(" | "))))


# Where the driver itself gives one of these, a program cannot rely on anything.
TORN = "two versions mixed"
OLD_BYTES = "old bytes"
