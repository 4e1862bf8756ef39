"""Programs as text: one operation a line, a verb and then its fields. docs/differential.md lists the verbs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

KIB, MIB = 1 << 10, 1 << 20
Field = str | int


@dataclass(frozen=True)
class Operation:
    verb: str
    fields: Mapping[str, Field] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def __str__(self) -> str:
        return " ".join([self.verb, *(f"{key}={value}" for key, value in self.fields.items())])

    def word(self, key: str) -> str:
        return str(self.fields.get(key, ""))

    def number(self, key: str, otherwise: int = 0) -> int:
        return int(self.fields.get(key, otherwise))

    def changed(self, **fields: Field | None) -> "Operation":
        """None removes a field."""
        return Operation(self.verb, {key: value for key, value in {**self.fields, **fields}.items() if value})


def operation(verb: str, **fields: Field | None) -> Operation:
    """Leaves out the fields that are None, zero or false, since that is what a missing field means."""
    return Operation(verb).changed(**{key: int(v) if isinstance(v, bool) else v for key, v in fields.items()})


def to_text(operations: Iterable[Operation]) -> str:
    return "".join(f"{each}\n" for each in operations)


def from_text(text: str) -> list[Operation]:
    """Skips empty lines, and comments from a # on."""
    operations = []
    for line in text.splitlines():
        if words := line.partition("#")[0].split():
            pairs = [word.partition("=") for word in words[1:]]
            operations.append(Operation(words[0], {key: int(v) if v.isdecimal() else v for key, _, v in pairs}))
    return operations
