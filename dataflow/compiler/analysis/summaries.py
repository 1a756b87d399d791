"""Effect summaries: the effects that statements declare, gathered over all that is inside one."""

from typing import NamedTuple

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import blocks_of

_NONE = frozenset[str]()


class Summary(NamedTuple):
    """Leaves out the containers that are allocated inside the statement."""

    read: frozenset[str] = _NONE
    written: frozenset[str] = _NONE
    has_effects: bool = False
    """Whether some part of it `must_run`."""
    may_fail: bool = False

    @property
    def used(self) -> frozenset[str]:
        return self.read | self.written


class Summaries:
    """Built from those of the inner statements and remembered, so that asking at every level of a tree stays linear."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[ir.Statement, Summary]] = {}

    def of(self, statement: ir.Statement) -> Summary:
        if not (blocks := blocks_of(statement)):
            return _own(statement)
        if id(statement) not in self._known:
            inner = [one for block in blocks for one in block if not isinstance(one, ir.Let)]
            parts = [_own(statement), *map(self.of, inner)]
            private = {one.container.name for one in inner if isinstance(one, ir.Allocate)}
            summary = Summary(
                _NONE.union(*[part.read for part in parts]) - private,
                _NONE.union(*[part.written for part in parts]) - private,
                any(part.has_effects for part in parts),
                any(part.may_fail for part in parts),
            )
            self._known[id(statement)] = statement, summary  # alive, so that its identity is not reused
        return self._known[id(statement)][1]


def _own(statement: ir.Statement) -> Summary:
    read = written = _NONE
    for access in statement.accesses:
        if access.reads:
            read |= {access.element.container}
        if access.writes:
            written |= {access.element.container}
    return Summary(read, written, statement.must_run, statement.may_fail)
