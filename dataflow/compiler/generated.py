"""What compiling a program yields, in a form that outlives the process."""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dataflow.compiler.algebra import ZERO
from dataflow.compiler.ir import nodes as ir
from dataflow.errors import Place, located

_BUILT_IN = {
    kind: name for name, kind in vars(builtins).items() if isinstance(kind, type) and issubclass(kind, Exception)
}


@dataclass(frozen=True)
class CodeObject:
    """One source file."""

    name: str
    code: str
    language: str = "c"

    @property
    def clean_code(self) -> str:
        return self.code


@dataclass(frozen=True)
class Generated:
    """A program's code, and what a caller must know beside its signature."""

    code: str
    faults: list[ir.Fault]
    """By code, counting from 1. Of a number in a message, only its place counts."""
    written: frozenset[str] = frozenset()
    overwritten: frozenset[str] = frozenset()
    """The results that need not start as zeros."""
    details: Any = None
    """Plain JSON, for a target that needs more than its code."""

    def error(self, code: int, values: Iterable[int]) -> Exception:
        """What a run raises that gave up with this code, and these numbers for the message."""
        fault, numbers = self.faults[code - 1], iter(values)
        text = "".join(part if isinstance(part, str) else str(next(numbers, "?")) for part in fault.message)
        return fault.exception(located(fault.origin.place, text))

    def to_json(self, raised: Sequence[type[Exception]]) -> bytes:
        """The exceptions that the program itself names, which may be any class, are kept as positions in `raised`."""
        faults = [
            (
                raised.index(fault.exception) if fault.exception in raised else _BUILT_IN[fault.exception],
                [part if isinstance(part, str) else None for part in fault.message],
                fault.origin.place,
            )
            for fault in self.faults
        ]
        names = [sorted(self.written), sorted(self.overwritten)]
        return json.dumps([self.code, faults, *names, self.details]).encode()

    @classmethod
    def from_json(cls, text: bytes, raised: Sequence[type[Exception]]) -> Generated:
        code, faults, written, overwritten, *others = json.loads(text)
        faults = [_fault(raised[kind] if isinstance(kind, int) else vars(builtins)[kind], *f) for kind, *f in faults]
        return cls(code, faults, frozenset(written), frozenset(overwritten), *others)


def _fault(kind: type[Exception], message: list[str | None], place: list[Any] | None) -> ir.Fault:
    parts = tuple(ZERO if part is None else part for part in message)
    return ir.Fault(kind, parts, ir.Origin(place=Place(*place) if place else None))
