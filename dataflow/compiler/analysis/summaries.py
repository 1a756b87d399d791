"""Which containers a statement uses at any depth, and whether it does anything else."""

from __future__ import annotations

from typing import NamedTuple

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import blocks_of

_NONE = frozenset[str]()


class Summary(NamedTuple):
    """Leaves out the containers that are allocated inside the statement."""

    read: frozenset[str] = _NONE
    written: frozenset[str] = _NONE
    has_effects: bool = False
    """Whether it may fail, print, pop, allocate a result or never end."""
    may_fail: bool = False

    @property
    def used(self) -> frozenset[str]:
        return self.read | self.written


class Summaries:
    """Built from those of the inner statements and remembered, so that asking at every level of a tree stays linear."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[ir.Statement, Summary]] = {}

    def of(self, statement: ir.Statement) -> Summary:
        match statement:
            case ir.Load(_, source):
                return Summary(read=frozenset((source.container,)))
            case ir.Store(element) | ir.Pop(_, element):
                return Summary(written=frozenset((element.container,)), has_effects=isinstance(statement, ir.Pop))
            case ir.Allocate(container):
                return Summary(has_effects=container.role == "result")
        if not (blocks := blocks_of(statement)):
            return Summary(
                has_effects=isinstance(statement, ir.Check | ir.Print), may_fail=isinstance(statement, ir.Check)
            )
        if id(statement) not in self._known:
            inner = [one for block in blocks for one in block if not isinstance(one, ir.Let)]
            parts = [self.of(one) for one in inner]
            private = {one.container.name for one in inner if isinstance(one, ir.Allocate)}
            summary = Summary(
                _NONE.union(*[part.read for part in parts]) - private,
                _NONE.union(*[part.written for part in parts]) - private,
                isinstance(statement, ir.Repeat) or any(part.has_effects for part in parts),
                any(part.may_fail for part in parts),
            )
            self._known[id(statement)] = statement, summary  # alive, so that its identity is not reused
        return self._known[id(statement)][1]
