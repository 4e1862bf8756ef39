"""Makes a program from a seed.

Each program draws a few features, sizes, kinds and threads, and uses only those. Narrow programs repeat themselves, as
real ones do, so they reach states that an even mix of everything would hardly ever meet.
"""

import random
from collections.abc import Callable, Sequence

from model import Model
from objects import IMPORTER, KINDS, ON_DEVICE, ORDERED, PINNED_POOL, THREADS, Block
from ordering import Undefined
from program import KIB, MIB, Field, Operation, operation

# Where cupool or the driver changes its ways: units, host pages, fills that need a kernel, thread caches, staging,
# small blocks, pages, copies that wait, batches of clears, and segments, rings and the start of staging.
THRESHOLDS = [
    4,
    512,
    4 * KIB,
    16 * KIB,
    64 * KIB,
    128 * KIB,
    MIB,
    2 * MIB,
    4 * MIB,
    8 * MIB,
    16 * MIB,
    32 * MIB,
    64 * MIB,
]
# The weight of each verb, by feature. Every program has the first.
FEATURES: dict[str, dict[str, int]] = {
    "basics": {"alloc": 8, "free": 6, "read": 7, "write": 4, "fill": 5, "sync": 3},
    "copies": {"copy": 20},
    "kernels": {"toggle": 5, "delay": 5},
    "streams": {"create_stream": 3, "destroy_stream": 1, "record": 3, "follow": 3, "poll": 1},
    "waiting kernels": {"create_stream": 5, "hold": 8, "open": 6},
    "callbacks": {"callback": 4},
    "races": {"background": 8, "stop": 1},
    "temporaries": {"churn": 5, "pause": 1},
    "graphs": {"create_stream": 3, "capture": 3, "end_capture": 3, "launch_graph": 4},
    "contexts": {"create_context": 1, "end_context": 1},
    "queries": {"query": 4, "free_memory": 2, "pool_use": 1, "trim": 1},
    "hints": {"advise": 3, "prefetch": 3, "hints": 4},
    # A launch may prefetch a new managed block, once the process has run for a while.
    "first launches": {"alloc": 12, "free": 10, "toggle": 12, "hints": 6, "pause": 3},
    "registration": {"register": 3, "unregister": 2},
    "forks": {"fork": 3, "elsewhere": 10},
    "exports": {"export": 3, "elsewhere": 6, "close": 3},
    "other users of memory": {"borrow": 3},
    "signals": {"signals": 2},
}
# These keep a program under about a second on the simulated driver.
MOST_OPERATIONS = 150
MOST_BYTES = 600 * MIB
# With one try, the verbs that are easiest to get right would crowd out the rest.
PROPOSALS_PER_VERB = 8
# Uploads and downloads of pageable memory are what cupool stages.
DIRECTIONS = [(ON_DEVICE, ("pageable",)), (("pageable",), ON_DEVICE), (KINDS, KINDS)]
BLOCK_NAMES = [f"b{number}" for number in range(8)]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.model = Model()
        self.operations: list[Operation] = []
        self.bytes_moved = 0
        self.weights = dict(FEATURES["basics"])
        for verbs in self.random.sample(list(FEATURES.values())[1:], self.random.randint(2, 7)):
            self.weights |= verbs
        if self.chance(0.5):
            self.weights |= FEATURES["copies"]
        thresholds = THRESHOLDS if self.chance(0.5) else [size for size in THRESHOLDS if size >= MIB]
        self.sizes = [self.near(self.random.choice(thresholds)) for _ in range(self.random.randint(1, 4))]
        self.kinds = self.random.sample(KINDS, self.random.randint(1, 3))
        self.kinds += ["device", "pageable"] * self.random.randint(0, 1 + 2 * ("copy" in self.weights))
        self.kinds += ["managed"] * ("hints" in self.weights) + ["pinned"] * ("fork" in self.weights)
        self.threads = self.random.randint(1, THREADS)
        # How often an operation has a field that it does not need.
        self.oddness = self.random.choice([0.03, 0.15, 0.35])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def odd(self) -> bool:
        return self.chance(self.oddness)

    def near(self, size: int) -> int:
        return max(1, size + self.random.choice([0, 0, 0, 1, -1, -4, 512, self.random.randrange(size)]))

    def name_among(self, names: Sequence[str], key: str) -> str:
        """Programs tend to go on with what they have just used."""
        recent = [each.word(key) for each in self.operations[-3:] if each.word(key) in names]
        return self.random.choice(recent if recent and self.chance(0.5) else names or ["none"])

    def stream(self) -> str:
        return self.name_among(["legacy", "legacy", "per-thread", *self.model.streams, *self.model.streams], "stream")

    def block(self, fits: Callable[[Block], bool] = lambda _: True) -> tuple[str, Block]:
        name = self.name_among([name for name, block in self.model.blocks.items() if fits(block)], "block")
        return name, self.model.blocks.get(name, Block(size=1))

    def part_of(self, size: int) -> dict[str, Field | None]:
        at = self.random.randrange(size) // self.random.choice([1, 4, 4096]) * 4 % size
        return {"at": at, "size": self.random.choice([size - at, self.random.randint(1, size - at), size])}

    def rows(self, form: str) -> dict[str, Field | None]:
        has_rows = form in ("rows", "slices", "boxes")
        rows, gap = self.random.choice([2, 16, 1024]), self.random.choice([0, 0, 1, 64])
        return {"form": form, "rows": rows * has_rows, "gap": gap * has_rows}

    def propose_copy(self) -> Operation:
        to_kinds, source_kinds = self.random.choice(DIRECTIONS)
        name, to = self.block(lambda block: block.kind in to_kinds)
        source_name, source = self.block(lambda block: block.kind in source_kinds)
        size = min(to.size, source.size)
        part = self.part_of(size) if self.odd() else {"size": size * (size != to.size)}
        form = self.random.choice(
            ["rows", "slices", "batch", "boxes", "array", "peer"] if self.odd() else ["", "directed"]
        )
        stream = self.stream()
        step = operation("copy", block=name, **{"from": source_name}, stream=stream, **part, **self.rows(form))
        return step.changed(from_at=int(self.odd()), blocking=int(not stream.startswith("s") and self.chance(0.6)))

    def propose(self, verb: str) -> Operation:
        pick, (name, block) = self.random.choice, self.block()
        value, event = self.random.randint(1, 255), pick(["e0", "e1"])
        kind, size, stream = pick(self.kinds), pick(self.sizes), self.stream()
        match verb:
            case "alloc":
                name = pick(BLOCK_NAMES)
                return operation(verb, block=name, kind=kind, size=size, stream=stream * (kind in ORDERED))
            case "free":
                on_stream = self.chance(0.8) if block.kind in ORDERED else self.odd()
                return operation(verb, block=name, stream=stream * on_stream, twice=self.odd(), protected=self.odd())
            case "churn":
                kind = PINNED_POOL if kind in ORDERED else kind
                return operation(verb, kind=kind, size=size, stream=stream, value=value)
            case "read":
                return operation(verb, block=name, stream=stream * (block.kind in ON_DEVICE or self.odd()))
            case "write":
                return operation(verb, block=name, value=value, pattern=self.chance(0.5))
            case "fill":
                part = self.part_of(block.size) if self.odd() else {}
                form = self.rows(pick(["rows", "words"]) if self.odd() else "")
                return operation(verb, block=name, value=value, stream=stream, blocking=self.odd(), **part, **form)
            case "copy":
                return self.propose_copy()
            case "toggle":
                return operation(verb, block=name, value=value, stream=stream, packed=self.odd())
            case "callback":
                return operation(verb, block=name, value=value, stream=stream)
            case "background":
                step = self.propose(pick(["fill", "fill", "toggle", "copy", "read", "churn"]))
                return step.changed(background=1, thread=self.random.randrange(1, THREADS))
            case "stop":
                return operation(verb, thread=self.random.randrange(THREADS))
            case "elsewhere":
                process = pick(list(self.model.processes))
                name = pick([*self.model.processes[process]] or [name])
                is_importer = process == IMPORTER
                step = operation("read", process=process, block=name, stream="legacy" * is_importer)
                written = Operation("fill" if is_importer else "write", step.fields).changed(value=value)
                return written if self.chance(0.3) else step
            case "close":
                return operation(verb, process=IMPORTER, block=name)
            case "fork":
                return operation(verb, child=pick(["p1", "p2", "p3"]))
            case "create_stream":
                return operation(verb, stream=pick(["s0", "s1", "s2", "s3"]), blocking=self.chance(0.3))
            case "delay" | "pause":
                return operation(verb, us=pick([50, 1000, 8000]), stream=stream * (verb == "delay"))
            case "hold":
                stream = stream if self.odd() else pick([*self.model.streams] or ["none"])
                return operation(verb, stream=stream, everywhere=self.odd())
            case "record" | "follow":
                return operation(verb, event=event, stream=stream)
            case "sync":
                return pick([operation(verb), operation(verb, stream=stream), operation(verb, event=event)])
            case "capture":
                return operation(verb, stream=stream, mode=pick(["global", "thread", "relaxed"]))
            case "destroy_stream" | "poll" | "end_capture" | "launch_graph":
                return operation(verb, stream=stream)
            case "query":
                return operation(verb, block=name, at=pick([0, block.size - 1, block.size // 2]))
            case "advise":
                advice = pick(["read-mostly", "preferred", "accessed"])
                return operation(verb, block=name, advice=advice, host=self.odd())
            case "prefetch":
                return operation(verb, block=name, stream=stream, host=self.odd())
            case "hints" | "register" | "unregister" | "export":
                return operation(verb, block=name)
            case "borrow":
                return operation(verb, size=self.random.randint(2, 200) * MIB)
        return operation(verb)

    def offer(self, step: Operation) -> bool:
        block = self.model.blocks.get(step.word("block"), Block())
        try:
            self.model.accept(step)
        except Undefined:
            return False
        self.operations.append(step)
        if step.verb in ("read", "write", "fill", "toggle", "callback", "copy", "churn"):
            self.bytes_moved += step.number("size", block.size) * step.number("times", 1)
        return True

    def placed(self, step: Operation) -> Operation:
        """On a thread, in a context, and now and then several times over."""
        if "thread" not in step:
            step = step.changed(thread=self.random.randrange(self.threads))
        step = step.changed(context=self.random.choice(sorted(self.model.contexts)) * ("process" not in step))
        return step.changed(times=self.random.choice([2, 4, 12])) if self.chance(0.15) else step

    def repeat_last_operations(self) -> None:
        """A loop, with new values, so that a stale byte shows."""
        body = self.operations[-self.random.randint(2, 10) :]
        for step in body * self.random.randint(1, 3):
            self.offer(step.changed(value=self.random.randint(1, 255) * ("value" in step)))

    def generate(self) -> list[Operation]:
        if "hold" in self.weights and self.chance(0.5):
            self.offer(operation("one_connection"))
        if self.chance(0.1):
            self.offer(operation("crowd", size=self.random.choice([256, 512, 1024]) * MIB))
            self.weights |= FEATURES["other users of memory"] | {"alloc": 30, "free": 30}
            self.sizes += [self.near(self.random.randint(8, 120) * MIB) for _ in range(12)]
        for name, kind in zip(BLOCK_NAMES, sorted(set(self.kinds)), strict=False):
            self.offer(self.propose("alloc").changed(block=name, kind=kind, size=max(self.sizes)))
        # In some states nearly every verb is refused.
        for _ in range(4 * MOST_OPERATIONS):
            if len(self.operations) >= MOST_OPERATIONS or self.bytes_moved >= MOST_BYTES:
                break
            if self.chance(0.04):
                self.repeat_last_operations()
            verb = self.random.choices(list(self.weights), list(self.weights.values()))[0]
            any(self.offer(self.placed(self.propose(verb))) for _ in range(PROPOSALS_PER_VERB))
        return self.operations


def generate(seed: int) -> list[Operation]:
    return Generator(seed).generate()
