"""Gives each access of a tasklet a connector and a memlet."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dataflow.compiler.algebra import Poly, Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import Exits, axes_of, blocks_of, bound_by, element_of, walk


@dataclass(eq=False)
class Connector:
    container: str
    box: tuple[Span, ...]
    writes: bool
    reduction: str | None
    indexed: bool
    """Whether the code indexes it, so that each access happens where it stands. Any other connector is a variable."""
    origin: ir.Origin
    count: int | None = 0
    """The most accesses in one run; None if a loop makes them."""
    dynamic: bool = False


class _Access(NamedTuple):
    statement: ir.Load | ir.Store
    conditional: bool
    repeated: bool
    after_check: bool


def connectors_of(code: ir.Block, containers: Mapping[str, ir.Container]) -> dict[int, Connector]:
    """By the `id` of each statement that accesses one of the containers. Statements may share a connector."""
    own = {name for s in walk(code) for name in (bound_by(s), *(axis for axis, _ in axes_of(s)))}
    by_container: dict[str, list[_Access]] = {}
    accesses = [
        one for one in _accesses(code, False, False, False) if element_of(one.statement).container in containers
    ]
    for access in accesses:
        by_container.setdefault(element_of(access.statement).container, []).append(access)
    ordered = {id(one.statement) for alike in by_container.values() for one in _order_matters(alike)}
    shared: dict[object, Connector] = {}
    found = {}
    for statement, conditional, repeated, after_check in accesses:
        element, writes = element_of(statement), isinstance(statement, ir.Store)
        reduction = statement.reduction if isinstance(statement, ir.Store) else None
        known = [
            own.isdisjoint(at.symbols) and not ((conditional or after_check) and _may_fail(at)) for at in element.index
        ]
        whole = containers[element.container].box
        box = tuple(
            Span.point(at) if sure else span for at, sure, span in zip(element.index, known, whole, strict=True)
        )
        dynamic = conditional or not all(known)
        indexed = dynamic or id(statement) in ordered or (after_check and not writes)
        key = id(statement) if writes and not indexed else (element.container, box, writes, reduction, indexed)
        new = Connector(element.container, box, writes, reduction, indexed, element.origin)
        connector = found[id(statement)] = shared.setdefault(key, new)
        connector.dynamic |= dynamic
        connector.count = None if repeated or connector.count is None else connector.count + 1 if indexed else 1
    return found


def _accesses(block: ir.Block, conditional: bool, repeated: bool, after_check: bool) -> Iterator[_Access]:
    exits = Exits()
    for statement in block:
        if isinstance(statement, ir.Load | ir.Store):
            yield _Access(statement, conditional, repeated, after_check)
        may_skip, is_loop = not isinstance(statement, ir.Labelled), isinstance(statement, ir.Loop | ir.Repeat)
        for inner in blocks_of(statement):
            yield from _accesses(inner, conditional or may_skip, repeated or is_loop, after_check)
        conditional = conditional or bool(exits.of(statement))
        after_check = after_check or any(isinstance(inner, ir.Check) for inner in walk((statement,)))


def _may_fail(index: Poly) -> bool:
    """A memlet is worked out whether or not the code comes to its access."""
    return any(atom.kind in ("floordiv", "mod", "pow") and not atom.args[1].value for atom in index.atoms())


def _order_matters(accesses: list[_Access]) -> Iterator[_Access]:
    """A tasklet reads its variables first and writes them last. These accesses of one container cannot move so far."""
    for position, earlier in enumerate(accesses):
        if not isinstance(store := earlier.statement, ir.Store):
            continue
        for later in accesses[position + 1 :]:
            other = later.statement
            commutes = isinstance(other, ir.Store) and store.reduction and store.reduction == other.reduction
            pairs = zip(store.target.index, element_of(other).index, strict=True)
            if not commutes and not any((a - b).value for a, b in pairs):
                yield from (earlier, later) if isinstance(other, ir.Load) else (earlier,)
