"""What the driver's order guarantees: which work has finished before which, and which calls could wait forever.

A clock counts, for each stream, the pieces of its work that are known to have finished. Every method checks before
it changes anything, so a refused operation leaves no trace.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal


class Undefined(Exception):
    """The driver does not fix what the operation does here."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Undefined(reason)


Clock = dict["Stream", int]


def latest(*clocks: Clock) -> Clock:
    joined: Clock = {}
    for clock in clocks:
        for stream, count in clock.items():
            joined[stream] = max(count, joined.get(stream, 0))
    return joined


def covers(later: Clock, earlier: Clock) -> bool:
    return all(later.get(stream, 0) >= count for stream, count in earlier.items())


@dataclass(eq=False)
class Stream:
    """Also stands for an event, which is a stream's state at one moment."""

    context: int
    kind: Literal["legacy", "blocking", "non-blocking"]
    clock: Clock = field(default_factory=dict)
    # Its work may be behind a kernel that waits for the host.
    held: bool = False

    def takes_turns_with(self, other: "Stream") -> bool:
        return self is other or (self.context == other.context and {self.kind, other.kind} == {"legacy", "blocking"})


@dataclass(eq=False)
class Memory:
    writes: Clock = field(default_factory=dict)
    uses: Clock = field(default_factory=dict)
    # The streams on which background threads use it, by thread.
    racers: dict[int, Stream] = field(default_factory=dict)


@dataclass
class Access:
    reads: Iterable[Memory] = ()
    writes: Iterable[Memory] = ()

    def conflicts(self) -> Clock:
        return latest(*(memory.writes for memory in self.reads), *(memory.uses for memory in self.writes))

    def racers(self) -> list[Stream]:
        return [stream for memory in [*self.reads, *self.writes] for stream in memory.racers.values()]


class Order:
    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self.host: Clock = {}
        # Those of the background threads, which get new work at any moment.
        self.repeating: dict[int, Stream] = {}
        self.one_connection = False
        self.gate_is_closed = False
        self.gpu_is_full = False

    def add_stream(self, stream: Stream) -> Stream:
        self.streams.append(stream)
        return stream

    def known_on(self, stream: Stream) -> Clock:
        return latest(self.host, *(other.clock for other in self.streams if stream.takes_turns_with(other)))

    def would_be_held(self, stream: Stream, needs_room: bool) -> bool:
        """Only a large copy between host and device needs no room among the kernels and their connections."""
        jammed = self.gate_is_closed and (self.gpu_is_full or self.one_connection)
        held = [other for other in self.streams if other.held]
        for busy in [*self.repeating.values()] * len(self.repeating):
            held += [busy] * (jammed or any(map(busy.takes_turns_with, held)))
        return (jammed and needs_room) or any(map(stream.takes_turns_with, held))

    def check_host_access(self, access: Access) -> None:
        require(covers(self.host, access.conflicts()) and not access.racers(), "the GPU may still use the block")

    def check_stream_access(self, stream: Stream, access: Access) -> None:
        require(covers(self.known_on(stream), access.conflicts()), "earlier work on the block may still run")
        require(all(map(stream.takes_turns_with, access.racers())), "a thread uses the block on an unrelated stream")

    def submit(self, stream: Stream, access: Access, *, needs_room: bool = True, may_wait: bool = False) -> None:
        self.check_stream_access(stream, access)
        held = self.would_be_held(stream, needs_room)
        require(not (may_wait and held), "it could wait for a kernel that waits for the host")
        now = {stream: stream.clock.get(stream, 0) + 1}
        stream.clock, stream.held = latest(self.known_on(stream), now), held
        for memory in [*access.reads, *access.writes]:
            memory.uses = latest(memory.uses, now)
        for memory in access.writes:
            memory.writes = latest(memory.writes, now)

    def follow(self, stream: Stream, event: Stream) -> None:
        self.submit(stream, Access())
        stream.clock, stream.held = latest(stream.clock, event.clock), stream.held or event.held

    def wait_for(self, stream: Stream) -> None:
        require(not stream.held and not self.would_be_held(stream, False), "it waits for a kernel that waits for it")
        self.host = latest(self.host, stream.clock)

    def after_context(self, context: int) -> Clock:
        """What the host knows once it has waited for all of a context's work."""
        require(not self.gate_is_closed, "it waits for a kernel that waits for it")
        return latest(self.host, *(stream.clock for stream in self.streams if stream.context == context))

    def hold(self, stream: Stream, everywhere: bool) -> None:
        self.submit(stream, Access())
        stream.held = self.gate_is_closed = True
        self.gpu_is_full |= everywhere

    def open_gate(self, events: Iterable[Stream]) -> None:
        self.gate_is_closed = self.gpu_is_full = False
        for stream in [*self.streams, *events]:
            stream.held = False
