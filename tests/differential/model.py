"""Follows a program without running it, and refuses each operation whose effect the driver does not fix.

The generator proposes operations at random and keeps those that pass. The shrinker removes some, and keeps those that
still pass. So neither needs to know the rules. The model predicts no result: that comes from the bare driver.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from contents import Contents
from objects import (
    IMPORTER,
    KINDS,
    LARGE_COPY,
    ON_DEVICE,
    ORDERED,
    OWN_PAGES,
    PINNED,
    PINNED_POOL,
    POOL_PIECE,
    THREADS,
    Block,
    Capture,
    Objects,
    Write,
)
from ordering import Access, Stream, Undefined, covers, require
from program import Operation


class Model(Objects):
    """Each `do_` method takes one verb, and gives what is fixed about the bytes that it reads, if it reads any."""

    def __init__(self) -> None:
        super().__init__()
        self.verbs_so_far: set[str] = set()
        self.background: dict[int, Operation] = {}
        self.seen_in_background: dict[int, Contents] = {}
        # What a crowded card still has for the program, which is half of what is free on it.
        self.room: int | None = None
        self.pool_has_old_bytes = False

    def accept(self, step: Operation) -> Contents:
        do: Callable[[Operation], Contents | None] | None = getattr(self, f"do_{step.verb}", None)
        if do is None:
            raise Undefined("there is no such verb")
        thread = step.number("thread")
        require(thread < THREADS and (thread in self.background) == (step.verb == "stop"), "the thread is not free")
        require(step.number("context") in self.contexts, "there is no such context")
        require("process" not in step or step.verb in ("read", "write", "fill", "close"), "not for another process")
        require("times" not in step or step.verb in ("read", "copy", "fill", "churn", "hold"), "it cannot repeat")
        if self.is_forbidden(step):
            is_work = step.verb in ("fill", "toggle", "copy") and "blocking" not in step
            require(is_work or step.verb in ("alloc", "free", "end_capture", "query", "write"), "unsafe in a capture")
        contents = (self.start_repeating if "background" in step else do)(step)
        self.verbs_so_far.add(step.verb)
        return contents or Contents.EXACT

    def closing_operations(self) -> list[Operation]:
        steps = [Operation("open")] * self.order.gate_is_closed
        if self.capture:
            name = next(name for name, stream in self.streams.items() if stream is self.capture.stream)
            steps.append(Operation("end_capture").changed(stream=name, thread=self.capture.thread))
        steps += [Operation("stop").changed(thread=thread) for thread in self.background]
        # `open` may have to come from a thread that is free.
        free_thread = min(set(range(THREADS)) - self.background.keys())
        return [step.changed(thread=free_thread) if step.verb == "open" else step for step in steps]

    # The setting

    def do_one_connection(self, _: Operation) -> None:
        require(not self.verbs_so_far, "the driver has started")
        self.order.one_connection = True

    def do_crowd(self, step: Operation) -> None:
        require(self.verbs_so_far <= {"one_connection"}, "memory is in use")
        self.room = step.number("size") // 2

    def do_signals(self, _: Operation) -> None:
        require("signals" not in self.verbs_so_far, "there is a collector")

    def do_pause(self, _: Operation) -> None:
        pass

    # Blocks

    def require_room(self, kind: str, size: int) -> None:
        if self.room is None:
            return
        require(kind != "managed", "managed memory could overfill the card")
        sizes = [(block.kind, block.size) for block in self.blocks.values()] + [(kind, size)]
        sizes += [(step.word("kind"), step.number("size")) for step in self.background.values()]
        needed = sum(each + (POOL_PIECE if of in ORDERED else OWN_PAGES) for of, each in sizes if of in ON_DEVICE)
        require(needed <= self.room, "it might not fit")
        unfinished = any(not covers(self.order.host, stream.clock) for stream in self.order.streams)
        require(not (self.pool_has_old_bytes and unfinished), "blocks that were freed on a stream may not be back")

    def do_alloc(self, step: Operation) -> None:
        kind, size, name = step.word("kind"), step.number("size"), step.word("block")
        require(name and name not in self.blocks and kind in KINDS and size > 0, "the name is taken, or a field wrong")
        require(("stream" in step) == (kind in ORDERED), "only stream-ordered memory takes a stream")
        self.require_room(kind, size)
        is_zero = kind == "pageable" or size >= OWN_PAGES
        block = Block(kind=kind, size=size, context=step.number("context"))
        block.contents = Contents.UNIFORM if is_zero else Contents.NEW
        if kind in ORDERED:
            require(block.context == 0 and not self.is_forbidden(step), "not in this context or capture")
            self.order.submit(self.uncaptured_stream(step), Access(writes=[block]))
            block.contents = Contents.UNKNOWN if self.pool_has_old_bytes else Contents.UNIFORM
        elif kind != "pageable" and self.capture and self.is_forbidden(step):
            self.capture.invalidated = True
            return
        self.blocks[name] = block

    def do_free(self, step: Operation) -> None:
        block = self.block(step)
        require(not block.racers and not block.registered, "it is still in use")
        require(block not in self.processes[IMPORTER].values(), "the importer has it open")
        require(not (self.capture and block.in_graph), "the capture may use it")
        plain = block.kind not in (*ORDERED, "pageable") and "stream" not in step and not self.is_forbidden(step)
        require("twice" not in step or (plain and not self.background), "the address may be in use again")
        has_own_pages = block.size >= OWN_PAGES and block.kind in (*PINNED, "managed")
        require("protected" not in step or (plain and has_own_pages), "other blocks may share its pages")
        everything = Access(writes=[block])
        if "stream" in step:
            require(block.kind in ON_DEVICE and block.context == step.number("context") == 0, "not such a block")
            require(not self.is_forbidden(step), "unsafe in a capture")
            self.order.submit(self.uncaptured_stream(step), everything)
        elif block.kind in (*ORDERED, "pageable"):
            require(block.kind == "pageable" or not (self.capture or self.order.gate_is_closed), "it may wait")
            self.order.check_host_access(everything)
        elif self.capture and self.is_forbidden(step):
            self.capture.invalidated = True
            return
        else:
            if "protected" in step:
                self.order.check_host_access(everything)
            self.order.host = self.order.after_context(block.context)
        self.pool_has_old_bytes |= block.kind in ORDERED or "stream" in step
        block.alive = False
        del self.blocks[step.word("block")]

    def do_churn(self, step: Operation) -> Contents:
        kind, size = step.word("kind"), step.number("size")
        require(kind in ("device", *PINNED, "managed", PINNED_POOL) and size > 0, "a field is wrong")
        self.require_room(kind, size)
        if kind == PINNED_POOL:
            require("background" not in step and not self.capture, "the pool would not be emptied")
            require(step.number("context") == 0, "not in this context")
        self.uncaptured_stream(step)
        known = self.order.after_context(step.number("context"))
        if "background" not in step:
            self.order.host = known
        return Contents.UNIFORM if size >= OWN_PAGES or kind == PINNED_POOL else Contents.NEW

    def do_borrow(self, step: Operation) -> None:
        require(step.number("size") >= OWN_PAGES, "it is less than a page")
        self.require_room("device", step.number("size"))

    def do_query(self, step: Operation) -> None:
        block = self.block(step)
        require(step.number("at") < block.size and block.kind not in ORDERED, "it is not a byte of a plain block")

    def do_register(self, step: Operation) -> None:
        block = self.block(step)
        require(block.kind == "pageable" and not block.registered and not block.in_graph, "not such a block")
        self.require_quiet()
        self.order.check_host_access(Access(writes=[block]))
        block.registered, block.context = True, step.number("context")

    def do_unregister(self, step: Operation) -> None:
        block = self.block(step)
        require(block.registered and not block.in_graph, "not such a block")
        self.require_quiet()
        self.order.check_host_access(Access(writes=[block]))
        block.registered = False

    def do_hints(self, step: Operation) -> None:
        block = self.block(step)
        require(block.kind == "managed" and block.size >= OWN_PAGES, "hints apply to whole pages of managed memory")
        self.order.check_host_access(Access(writes=[block]))

    def do_advise(self, step: Operation) -> None:
        self.require_quiet()
        self.do_hints(step)

    def do_prefetch(self, step: Operation) -> None:
        self.require_quiet()
        block = self.block(step)
        require(block.kind == "managed" and block.size >= OWN_PAGES, "hints apply to whole pages of managed memory")
        self.order.submit(self.stream(step), Access(reads=[block]))

    def do_free_memory(self, _: Operation) -> None:
        pass

    def do_trim(self, _: Operation) -> None:
        self.require_quiet()

    def do_pool_use(self, _: Operation) -> None:
        require(not self.pool_has_old_bytes, "frees may still be under way")

    # Reads and writes

    def shared_block(self, step: Operation) -> Block:
        """For another process, which waits for its own work, and sees a freed block only if that had its own pages."""
        block = self.block(step)
        is_importer = step.word("process") == IMPORTER
        require(step.word("stream") == ("legacy" if is_importer else ""), "only the importer has a stream")
        require(block.alive or block.size >= OWN_PAGES, "the driver may have used its place again")
        require(not (is_importer and self.order.gate_is_closed), "a held GPU would slow the importer down")
        return block

    def do_read(self, step: Operation) -> Contents:
        block = self.shared_block(step) if "process" in step else self.block(step)
        if "process" in step or "stream" not in step:
            require("process" in step or block.kind not in ON_DEVICE, "the host cannot reach it")
            self.order.check_host_access(Access(reads=[block]))
        else:
            require(block.gpu_reaches(), "the GPU cannot reach it")
            stream, is_download = self.uncaptured_stream(step), block.kind in ON_DEVICE
            self.order.submit(stream, Access(reads=[block]), needs_room=not is_download, may_wait=True)
            if "background" not in step:
                self.order.wait_for(stream)
        return block.contents

    def do_write(self, step: Operation) -> None:
        block = self.shared_block(step) if "process" in step else self.block(step)
        require(block.kind not in ON_DEVICE, "the host cannot reach it")
        self.order.check_host_access(Access(writes=[block]))
        block.contents = Contents.EXACT if "pattern" in step else Contents.UNIFORM

    def submit_write(self, step: Operation, write: Write, needs_room: bool = True, may_wait: bool = False) -> None:
        write.check_races()
        stream = self.stream(step)
        if self.capture and self.capture.stream is stream:
            require(not step.fields.keys() & {"background", "times"}, "a graph has each operation once")
            self.capture.writes.append(write)
            for block in (write.target, write.source):
                if isinstance(block, Block):
                    block.in_graph = True
            return
        self.order.submit(stream, write.access(), needs_room=needs_room, may_wait=may_wait)
        write.apply()

    @staticmethod
    def covers_every_byte(step: Operation, block: Block) -> bool:
        """Checks that the rows are well formed, too."""
        size, rows, gap = step.number("size", block.size), step.number("rows", 1), step.number("gap")
        has_rows = step.word("form") in ("rows", "slices", "boxes")
        require(size // rows > gap and (has_rows or (rows, gap) == (1, 0)), "the rows are empty, or of no use")
        return size == block.size and size % rows == 0 and gap == 0

    def do_fill(self, step: Operation) -> None:
        block = self.shared_block(step) if "process" in step else self.block(step)
        at, size = step.number("at"), step.number("size", block.size)
        every_byte = self.covers_every_byte(step, block)
        require(block.gpu_reaches() and at < block.size, "the GPU cannot reach it")
        require(step.word("form") != "words" or (at % 4, size % 4) == (0, 0), "words must be aligned")
        require("blocking" not in step or (step.word("stream"), step.word("form")) == ("legacy", ""), "no such call")
        write = Write(block, Contents.UNIFORM, every_byte)
        if at + size > block.size:
            # The driver refuses the call.
            require(block.kind == "device" and "form" not in step and not self.capture, "it may not be refused")
            self.stream(step)
        elif "process" in step:
            require(step.word("process") == IMPORTER, "a forked child cannot use the GPU")
            self.order.check_host_access(write.access())
            write.apply()
        else:
            self.submit_write(step, write, may_wait="blocking" in step and block.kind not in ON_DEVICE)

    def do_toggle(self, step: Operation) -> None:
        block = self.block(step)
        require(block.gpu_reaches(), "the GPU cannot reach it")
        self.submit_write(step, Write(block, block))

    def do_callback(self, step: Operation) -> None:
        block = self.block(step)
        require(block.on_host() and not self.order.gate_is_closed, "the host cannot reach it, or callbacks are held up")
        self.uncaptured_stream(step)
        self.submit_write(step, Write(block, Contents.EXACT))

    def do_copy(self, step: Operation) -> None:
        to, source, stream = self.block(step), self.block(step, "from"), self.stream(step)
        size, form, blocking = step.number("size", to.size), step.word("form"), "blocking" in step
        require(to is not source and not (to.on_host() and source.on_host()), "the GPU has no part in it")
        require(step.number("at") + size <= to.size, "it leaves the block")
        require(step.number("from_at") + size <= source.size, "it leaves the block")
        streams = {"": ("legacy", "per-thread"), "batch": (), "boxes": (), "array": (), "peer": ()}.get(
            form, ("legacy",)
        )
        require(not blocking or step.word("stream") in streams, "no such call")
        is_batch = form in ("batch", "boxes")
        require(
            form != "array" or (size % 4096 == 0 and not self.capture and "background" not in step), "no array fits"
        )
        require(not is_batch or (stream.kind != "legacy" and not self.capture), "no batch goes there")
        require(form != "peer" or (to.kind == source.kind == "device" and not self.capture), "not for peers")
        write = Write(to, source, self.covers_every_byte(step, to))
        uploads, downloads = to.kind in ON_DEVICE and source.on_host(), source.kind in ON_DEVICE and to.on_host()
        pageable = not (to.gpu_reaches() and source.gpu_reaches())
        is_captured = self.capture is not None and self.capture.stream is stream
        require(is_captured or not (pageable and self.is_forbidden(step)), "unsafe in a capture")
        # The host may read a pageable source at once, before the stream has come to the copy.
        if not source.gpu_reaches() and not is_captured and "background" not in step:
            self.order.check_host_access(Access(reads=[source]))
        uses_before = source.uses
        needs_room = not (downloads or (uploads and size >= LARGE_COPY and form in ("", "directed")))
        self.submit_write(step, write, needs_room, may_wait=(blocking or pageable) and not is_captured)
        if is_captured or is_batch or "background" in step:
            return
        if (downloads and (blocking or pageable)) or (uploads and blocking and not pageable):
            self.order.wait_for(stream)
        if uploads and pageable:
            source.uses = uses_before

    # Background threads

    def start_repeating(self, step: Operation) -> None:
        require(step.verb in ("fill", "toggle", "copy", "read", "churn") and "times" not in step, "it cannot repeat")
        require("process" not in step and "stream" in step, "it needs one of this process's streams")
        require(len(self.background) + 1 < THREADS and not self.capture, "no thread would be left to go on")
        thread, stream = step.number("thread"), self.stream(step)
        blocks = [self.block(step, key) for key in ("block", "from") if key in step]
        require(all(block.contents.is_one_value() for block in blocks), "a torn result would not show")
        require(not blocks or (self.covers_every_byte(step, blocks[0]) and "at" not in step), "it is only a part")
        require(not blocks or blocks[0].kind in ON_DEVICE, "the host's side of a copy keeps no order")
        if step.verb == "copy":
            self.order.check_host_access(Access(reads=blocks[1:]))
        seen = getattr(self, f"do_{step.verb}")(step)
        for block in blocks:
            block.racers[thread] = stream
        if step.verb in ("fill", "toggle", "copy"):
            blocks[0].contents = Contents.WHOLE
        self.background[thread], self.order.repeating[thread] = step, stream
        self.seen_in_background[thread] = Contents.WHOLE if step.verb == "read" else seen or Contents.EXACT

    def do_stop(self, step: Operation) -> Contents:
        thread = step.number("thread")
        self.order.wait_for(self.order.repeating[thread])
        for block in self.blocks.values():
            block.racers.pop(thread, None)
        del self.background[thread], self.order.repeating[thread]
        return self.seen_in_background.pop(thread)

    # Streams and events

    def do_create_stream(self, step: Operation) -> None:
        name = step.word("stream")
        require(name.startswith("s") and name not in self.streams, "the name is taken")
        require(not self.order.gate_is_closed, "making a stream can wait for the GPU")
        stream = Stream(step.number("context"), "blocking" if "blocking" in step else "non-blocking")
        self.streams[name] = self.order.add_stream(stream)

    def do_destroy_stream(self, step: Operation) -> None:
        self.require_quiet()
        stream = self.stream(step)
        require(step.word("stream") in self.streams, "it is a default stream")
        require(stream.kind == "non-blocking" or covers(self.order.host, stream.clock), "its order would end")
        del self.streams[step.word("stream")]

    def do_delay(self, step: Operation) -> None:
        self.order.submit(self.uncaptured_stream(step), Access())

    def do_hold(self, step: Operation) -> None:
        # A free that waits for the GPU blocks the other threads' calls.
        require(all(each.verb != "churn" for each in self.background.values()), "a thread's free would wait for it")
        require(self.contexts == {0} and not self.capture, "contexts take turns on the GPU")
        self.order.hold(self.stream(step), "everywhere" in step)

    def do_open(self, _: Operation) -> None:
        require(self.order.gate_is_closed, "no kernel waits")
        self.order.open_gate(self.events.values())

    def do_record(self, step: Operation) -> None:
        stream = self.uncaptured_stream(step)
        self.order.submit(stream, Access())
        self.events[step.word("event")] = replace(stream, kind="non-blocking")

    def event(self, step: Operation) -> Stream:
        require(step.word("event") in self.events, "there is no such event")
        return self.events[step.word("event")]

    def do_follow(self, step: Operation) -> None:
        self.order.follow(self.uncaptured_stream(step), self.event(step))

    def do_poll(self, step: Operation) -> None:
        stream = self.uncaptured_stream(step)
        require(not any(map(stream.takes_turns_with, self.order.repeating.values())), "it may never be idle")
        self.order.wait_for(stream)

    def do_sync(self, step: Operation) -> None:
        if "event" in step or "stream" in step:
            self.order.wait_for(self.event(step) if "event" in step else self.uncaptured_stream(step))
            return
        require(not self.capture, "it would end the capture")
        self.order.host = self.order.after_context(step.number("context"))
        if step.number("context") == 0 and all(block.kind not in ORDERED for block in self.blocks.values()):
            self.pool_has_old_bytes = False

    # Graphs

    def do_capture(self, step: Operation) -> None:
        stream, mode = self.stream(step), step.word("mode")
        require(not self.capture and self.contexts == {0} and not self.order.gate_is_closed, "other work is under way")
        require(stream.kind == "non-blocking" and stream not in self.order.repeating.values(), "others use the stream")
        require(mode != "global" or not self.background, "a thread's calls would end it")
        self.capture = Capture(stream, step.number("thread"), mode)

    def do_end_capture(self, step: Operation) -> None:
        capture = self.capture
        if not capture or (capture.stream, capture.thread) != (self.stream(step), step.number("thread")):
            raise Undefined("this thread is not capturing that stream")
        self.graph, self.capture = None if capture.invalidated else capture.writes, None

    def do_launch_graph(self, step: Operation) -> None:
        self.require_quiet()
        if self.graph is None or step.number("context") != 0:
            raise Undefined("there is no graph")
        access = Access(
            [write.source for write in self.graph if isinstance(write.source, Block)],
            [write.target for write in self.graph],
        )
        blocks = [block for block in [*access.reads, *access.writes] if isinstance(block, Block)]
        require(all(block.alive for block in blocks), "one of its blocks has gone")
        self.order.submit(self.stream(step), access)
        for write in self.graph:
            write.apply()

    # Contexts and processes

    def do_create_context(self, _: Operation) -> None:
        self.require_quiet()
        require(self.contexts == {0} and self.room is None, "there is a second one, or no room for it")
        self.contexts.add(1)

    def do_end_context(self, step: Operation) -> None:
        self.require_quiet()
        context = step.number("context")
        lost = {name: block for name, block in self.blocks.items() if block.context == context and block.gpu_reaches()}
        require(all(block.kind not in (*ORDERED, "pageable") for block in lost.values()), "a block would outlive it")
        require(not self.processes[IMPORTER] and self.room is None, "others rely on it")
        known = self.order.after_context(context)
        require(covers(self.order.host, known), "its work may not finish")
        for name, block in lost.items():
            block.alive = False
            del self.blocks[name]
        self.streams = {name: stream for name, stream in self.streams.items() if stream.context != context}
        self.events = {name: event for name, event in self.events.items() if event.context != context}
        self.contexts -= {context} - {0}
        self.graph = None

    def do_fork(self, step: Operation) -> None:
        require(step.word("child") not in self.processes, "the name is taken")
        # The child has a private copy of pageable memory, and nothing of the other kinds.
        self.processes[step.word("child")] = {name: each for name, each in self.blocks.items() if each.kind in PINNED}

    def do_export(self, step: Operation) -> None:
        self.require_quiet()
        block = self.block(step)
        require(block.kind == "device" and step.word("block") not in self.processes[IMPORTER], "not such a block")
        require(self.room is None, "there is no room for the importer's context")
        self.processes[IMPORTER][step.word("block")] = block

    def do_close(self, step: Operation) -> None:
        require(step.word("process") == IMPORTER and not self.order.gate_is_closed, "only the importer closes")
        self.block(step)
        del self.processes[IMPORTER][step.word("block")]


@dataclass(frozen=True)
class Step:
    operation: Operation
    contents: Contents


def defined_part(operations: Iterable[Operation]) -> list[Step]:
    """The operations that the model accepts, followed by those that let the program end."""
    model, steps = Model(), []
    for each in operations:
        try:
            steps.append(Step(each, model.accept(each)))
        except Undefined:
            continue
    return steps + [Step(each, model.accept(each)) for each in model.closing_operations()]
