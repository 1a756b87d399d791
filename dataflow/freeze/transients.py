"""Decides where each transient comes into being."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dataflow.algebra.span import Span
from dataflow.data import View
from dataflow.dtypes import AllocationLifetime
from dataflow.freeze.free_symbols import Outlines, mapped_value
from dataflow.freeze.structure import Assign, Item, Run, Test, assigned_in, parts_of
from dataflow.frontend.expressions import names_read
from dataflow.nodes import AccessNode, CodeNode, MapEntry, NestedSDFG

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

Path = tuple[object, ...]
"""From the graph down to a use: control items and their lists, then map entries."""


def placements(sdfg: SDFG, outlines: Outlines) -> dict[object, list[str]]:
    """The transients to allocate in each map entry, before each control item, or (None) when the graph starts.

    One that only a map uses is private to each iteration. One whose size is assigned along the way starts as late as
    all its uses allow. Any other lasts as long as the graph, and so keeps its values from state to state.
    """
    tree = outlines.tree(sdfg)
    variables, paths, fresh = assigned_in(tree), dict[str, Path](), set[str]()
    for name, path, setzero in _uses(tree, (), outlines):
        descriptor = sdfg.arrays.get(name)
        if (
            descriptor is not None
            and descriptor.transient
            and not isinstance(descriptor, View)
            and name not in sdfg.constants
        ):
            paths[name] = _common(paths.get(name, path), path)
            fresh |= {name} if setzero else set()
    placed: dict[object, list[str]] = {}
    for name, descriptor in sdfg.arrays.items():
        if (path := paths.get(name)) is not None:
            items = [step for step in path if not isinstance(step, list | MapEntry)]
            private = isinstance(path[-1], MapEntry) and descriptor.lifetime is not AllocationLifetime.SDFG
            late = not variables.isdisjoint(descriptor.symbol_types) or (
                name in fresh and not isinstance(path[-1], _First)
            )
            last = items[-1].item if isinstance(items[-1], _First) else items[-1]
            placed.setdefault(path[-1] if private else last if late else None, []).append(name)
    return placed


class _First:
    """The first of several items in one list that use a transient."""

    def __init__(self, item: object) -> None:
        self.item = item


def _common(earlier: Path, later: Path) -> Path:
    shared = next((at for at, (a, b) in enumerate(zip(earlier, later, strict=False)) if a is not b), None)
    if shared is None:
        return earlier[: len(later)]
    if isinstance(earlier[shared], MapEntry):
        return earlier[:shared]
    if isinstance(earlier[shared], list):
        return (*earlier[: shared - 1], _First(earlier[shared - 1]))
    return (*earlier[:shared], earlier[shared] if isinstance(earlier[shared], _First) else _First(earlier[shared]))


def _uses(items: list[Item], path: Path, outlines: Outlines) -> Iterator[tuple[str, Path, bool]]:
    for item in items:
        here = (*path, items, item)
        if isinstance(item, Run):
            yield from _uses_in_state(item.state, here, outlines)
        elif isinstance(item, Assign | Test):
            yield from (
                (name, here, False) for name in names_read(item.value if isinstance(item, Assign) else item.condition)
            )
        for part in parts_of(item):
            yield from _uses(part, here, outlines)


def _uses_in_state(state: SDFGState, path: Path, outlines: Outlines) -> Iterator[tuple[str, Path, bool]]:
    inside: dict[MapEntry | None, Path] = {None: path}
    for node, entry in outlines.scopes(state).items():
        names: set[str] = set()
        if isinstance(node, MapEntry):
            inside[node] = (*inside[entry], node)
            names = _read_by(node.range.spans)
        elif isinstance(node, AccessNode):
            yield node.data, inside[entry], node.setzero
        if isinstance(node, NestedSDFG):
            names = {
                name for inner in outlines.free_symbols(node.sdfg) for name in names_read(mapped_value(node, inner))
            }
        if isinstance(node, AccessNode | CodeNode):
            for memlet in (edge.data for edge in state.all_edges(node)):
                names |= {memlet.data} if isinstance(node, CodeNode) else set()
                names |= _read_by(span for part in (memlet.window, memlet.other_subset) if part for span in part.spans)
        yield from ((name, inside[entry], False) for name in names)


def _read_by(spans: Iterable[Span]) -> set[str]:
    """The names in some ranges, of which any may be a container."""
    ends = [end for span in spans for end in span]
    return {name for end in ends for name in (*end.symbols, *(atom.array for atom in end.atoms()))}
