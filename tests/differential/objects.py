"""What the model knows of a program's blocks, streams, graphs and processes, and the names that they have."""

from dataclasses import dataclass, field

from contents import Contents
from ordering import Access, Memory, Order, Stream, require
from program import KIB, MIB, Operation

ORDERED = ("ordered", "from-pool")
ON_DEVICE = ("device", "pitched", *ORDERED)
PINNED = ("pinned", "portable")
KINDS = (*ON_DEVICE, *PINNED, "managed", "pageable")
# The default pool of pinned memory. Only `churn` takes this kind.
PINNED_POOL = "pinned-pool"
# From this size, the driver gives a block pages of its own.
OWN_PAGES = 2 * MIB
# The driver sends a smaller upload the way of kernels.
LARGE_COPY = 128 * KIB
# The driver's default pool takes memory in pieces of this size.
POOL_PIECE = 32 * MIB
THREADS = 3
IMPORTER = "p0"


@dataclass(eq=False)
class Block(Memory):
    kind: str = "device"
    size: int = 0
    context: int = 0
    contents: Contents = Contents.UNIFORM
    alive: bool = True
    registered: bool = False
    in_graph: bool = False

    def gpu_reaches(self) -> bool:
        return self.kind != "pageable" or self.registered

    def on_host(self) -> bool:
        return self.kind in (*PINNED, "pageable")


@dataclass
class Write:
    """What one operation does to a block. `source` is another block, the block itself, or a fixed value."""

    target: Block
    source: Block | Contents
    every_byte: bool = True

    def access(self) -> Access:
        return Access([self.source] if isinstance(self.source, Block) else [], [self.target])

    def contents(self) -> Contents:
        written = self.source.contents if isinstance(self.source, Block) else self.source
        if self.source is self.target and written is Contents.NEW:
            written = Contents.UNKNOWN
        return self.target.contents.after_write(written, self.every_byte)

    def check_races(self) -> None:
        require(not self.access().racers() or self.contents().is_one_value(), "a torn result would not show")

    def apply(self) -> None:
        self.target.contents = Contents.WHOLE if self.target.racers else self.contents()


@dataclass
class Capture:
    stream: Stream
    thread: int
    mode: str
    writes: list[Write] = field(default_factory=list)
    invalidated: bool = False

    def forbids(self, thread: int) -> bool:
        return self.mode == "global" or (self.mode == "thread" and thread == self.thread)


class Objects:
    """The part of the model that knows which names exist."""

    def __init__(self) -> None:
        self.order = Order()
        self.blocks: dict[str, Block] = {}
        self.streams: dict[str, Stream] = {}
        self.default_streams: dict[tuple[int, int | None], Stream] = {}
        self.events: dict[str, Stream] = {}
        self.contexts = {0}
        # The blocks that each other process can reach.
        self.processes: dict[str, dict[str, Block]] = {IMPORTER: {}}
        self.capture: Capture | None = None
        self.graph: list[Write] | None = None

    def block(self, step: Operation, key: str = "block") -> Block:
        blocks = self.processes.get(step.word("process"), {}) if "process" in step else self.blocks
        require(step.word(key) in blocks, "there is no such block")
        block = blocks[step.word(key)]
        is_own = block.context == step.number("context") or not block.gpu_reaches()
        require(is_own or "process" in step or step.verb == "free", "the block belongs to another context")
        return block

    def stream(self, step: Operation) -> Stream:
        name, context = step.word("stream"), step.number("context")
        if name in ("legacy", "per-thread"):
            key = context, step.number("thread") if name == "per-thread" else None
            if key not in self.default_streams:
                new = Stream(context, "legacy" if name == "legacy" else "blocking")
                self.default_streams[key] = self.order.add_stream(new)
            return self.default_streams[key]
        require(name in self.streams and self.streams[name].context == context, "there is no such stream")
        return self.streams[name]

    def uncaptured_stream(self, step: Operation) -> Stream:
        stream = self.stream(step)
        require(not self.capture or self.capture.stream is not stream, "the stream is being captured")
        return stream

    def is_forbidden(self, step: Operation) -> bool:
        return self.capture is not None and self.capture.forbids(step.number("thread"))

    def require_quiet(self) -> None:
        require(not (self.capture or self.order.repeating or self.order.gate_is_closed), "other work is under way")
