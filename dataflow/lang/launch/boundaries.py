"""Finds the boundaries of tasks among a kernel's top-level statements, and the kind of each task."""

from collections.abc import Iterator

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import read_by, walk, written_by
from dataflow.lang.launch.task import RANDOM, Containers, Kind, contains


def lists_made_by(statement: ir.Statement, containers: Containers) -> frozenset[str]:
    """The lists of active blocks that the statement generates, if it does nothing else."""
    written = {name: containers[name].role for name in written_by((statement,)).intersection(containers)}
    does_more = not {"list", "allocator"}.issuperset(written.values())
    return frozenset() if does_more else frozenset(name for name, role in written.items() if role == "list")


def kind_of(statement: ir.Statement, containers: Containers) -> Kind | None:
    """The kind of task that the statement ends. None for one that is only part of a task."""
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
    return asserts or stores or any(s.has_outside_effects for s in walk((statement,)))


def task_blocks(block: ir.Block, containers: Containers) -> Iterator[tuple[Kind, ir.Block]]:
    """Each task's kind and statements. A loop's task includes what prepares it: bounds, checks and a random key."""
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
    if contains(pending, ir.Store, ir.Repeat) or any(s.must_run for s in walk(pending)):
        yield "serial", pending


def kinds_in(program: ir.Program) -> tuple[Kind, ...]:
    """The kinds of a program's tasks. One that does nothing counts as a serial task."""
    containers = {container.name: container for container in program.arguments}
    return tuple(kind for kind, _ in task_blocks(program.body, containers)) or ("serial",)
