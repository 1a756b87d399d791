"""Which of a kernel's top-level statements make one task, and of what kind."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import read_by, walk, written_by
from dataflow.lang.launch.task import RANDOM, Containers, Kind, holds


def lists_made_by(statement: ir.Statement, containers: Containers) -> frozenset[str]:
    """Empty unless the statement is a list generation."""
    written = {name: containers[name].role for name in written_by((statement,)).intersection(containers)}
    does_more = not {"list", "allocator"}.issuperset(written.values())
    return frozenset() if does_more else frozenset(name for name, role in written.items() if role == "list")


def kind_of(statement: ir.Statement, containers: Containers) -> Kind | None:
    """None for a statement that is only part of a task."""
    if lists_made_by(statement, containers):
        return "list_gen"
    written, read = (
        {containers[name].role for name in names((statement,)).intersection(containers)}
        for names in (written_by, read_by)
    )
    if written == {"allocator"}:
        return "gc"
    if not isinstance(statement, ir.Map):
        return None
    return "struct_for" if "list" in read or statement.origin.over_field else "range_for"


def _is_work(statement: ir.Statement, containers: Containers) -> bool:
    """Whether it does more than prepare a loop."""
    asserts = any(isinstance(s, ir.Check) and s.fault.exception is AssertionError for s in walk((statement,)))
    stores = not (written_by((statement,)) - {RANDOM}).isdisjoint(containers)
    return asserts or stores or holds((statement,), ir.Print)


def runs(block: ir.Block, containers: Containers) -> Iterator[tuple[Kind, ir.Block]]:
    """A loop takes with it what comes before it only to prepare it: its bounds, its checks, its random key."""
    pending: ir.Block = ()
    for statement in block:
        if (kind := kind_of(statement, containers)) is None:
            pending += (statement,)
            continue
        if end := max((at for at, one in enumerate(pending, 1) if _is_work(one, containers)), default=0):
            yield "serial", pending[:end]
            pending = pending[end:]
        if kind in ("list_gen", "gc"):
            yield kind, (statement,)
        else:
            yield kind, (*pending, statement)
            pending = ()
    if holds(pending, ir.Store, ir.Print, ir.Check, ir.Repeat):
        yield "serial", pending


def kinds_in(program: ir.Program) -> tuple[Kind, ...]:
    """A kernel that does nothing is still launched."""
    containers = {container.name: container for container in program.arguments}
    return tuple(kind for kind, _ in runs(program.body, containers)) or ("serial",)
