"""Constant and copy propagation for the integer symbols that transitions assign."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Poly
from dataflow.nodes import CodeNode
from dataflow.sdfg.conditions import integer_form, integer_test, parsed
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.regions import ControlFlowRegion, LoopRegion
from dataflow.sdfg.replace import replace_dict
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.symbolic import to_index
from dataflow.transformation.base import changing
from dataflow.transformation.excerpt import names_needed
from dataflow.transformation.interstate.uses import bound_by_maps, is_index
from dataflow.transformation.nodes import text_of, typed_text, with_symbols
from dataflow.transformation.pass_pipeline import Pass, Results

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

Known = dict[str, Poly]


def _without(known: Known, names: Iterable[str]) -> Known:
    """What still holds when these names mean something else."""
    names = set(names)
    return {name: value for name, value in known.items() if name not in names and names.isdisjoint(value.symbols)}


class _Propagation:
    def __init__(self, sdfg: SDFG) -> None:
        self.sdfg, self.integers = sdfg, integer_test(sdfg)
        self.known_once: set[str] = set()

    def is_index(self, name: str) -> bool:
        return is_index(self.sdfg, name) and self.integers(name) and name not in self.sdfg.arrays

    def after(self, edge: Edge, known: Known) -> Known:
        new = {}
        for name, text in edge.data.assignments.items():
            value = integer_form(parsed(text, edge), self.is_index) if self.is_index(name) else None
            if value is not None and (value := value.subs(known)).symbols.isdisjoint(edge.data.assignments):
                new[name] = value
        return _without(known, edge.data.assignments) | new

    def on_entry(self, region: ControlFlowRegion, known: Known) -> dict[Any, Known]:
        """For each block that can be reached, what holds on every path to it."""
        found = {region.start_block: known} if region.nodes() else {}
        waiting = list(found)
        while waiting:
            block = waiting.pop()
            for edge in region.out_edges(block):
                new = self.after(edge, _without(found[block], assigned_symbols(block)))
                common = {name: value for name, value in new.items() if found.get(edge.dst, new).get(name) == value}
                if found.get(edge.dst) != common:
                    found[edge.dst] = common
                    waiting.append(edge.dst)
        return found

    def run(self, block: Any, known: Known) -> None:
        self.known_once.update(known)
        steady = _without(known, assigned_symbols(block))
        self.substitute(block, steady)
        if not isinstance(block, ControlFlowRegion):
            for branch in block.inner_blocks():
                self.run(branch, known)
            return
        for inner, values in self.on_entry(block, {} if isinstance(block, LoopRegion) else known).items():
            leaving = _without(values, assigned_symbols(inner))
            self.run(inner, values)
            for edge in block.out_edges(inner):
                self.known_once.update(self.after(edge, leaving))
                is_exact = all(map(self.is_index, edge.data.free_symbols))
                edge.data.replace_dict({k: (text_of if is_exact else typed_text)(v) for k, v in leaving.items()}, False)

    def substitute(self, block: Any, known: Known) -> None:
        """A symbol stays wherever its value would be read as something else."""
        nodes = [node for state in block.all_states() for node in state.nodes()]
        known = _without(known, bound_by_maps(block))
        for edge in block.all_transitions():
            if not all(map(self.is_index, edge.data.free_symbols)):
                known = _without(known, edge.data.free_symbols)
        with suppress(ValueError):
            for node in (node for node in nodes if known and isinstance(node, CodeNode)):
                with_symbols(node, known, self.sdfg.arrays)
            replace_dict(block, {name: text_of(value) for name, value in known.items()}, replace_keys=False)

    def remove_unread(self) -> set[str]:
        sdfg, removed = self.sdfg, set[str]()
        while unread := (self.known_once & assigned_symbols(sdfg)) - names_needed(sdfg) - removed:
            removed |= unread
            for edge in sdfg.all_interstate_edges():
                edge.data.assignments = {k: v for k, v in edge.data.assignments.items() if k not in unread}
        for name in removed - assigned_symbols(sdfg):
            sdfg.symbols.pop(name, None)
        return removed - assigned_symbols(sdfg)


class ConstantPropagation(Pass):
    """Writes a symbol's value in its place, where that is known. Returns `(cfg_id, name)` for each that is gone."""

    CATEGORY = "Simplification"
    recursive = True
    progress: bool | None = None

    def apply_pass(
        self, sdfg: SDFG, pipeline_results: Results, initial_symbols: Mapping[str, Any] | None = None
    ) -> set[Any] | None:
        removed = set[Any]()
        with changing(sdfg):
            for graph in sdfg.all_sdfgs_recursive() if self.recursive else [sdfg]:
                given = {str(k): to_index(v) for k, v in (initial_symbols or {}).items() if graph is sdfg}
                propagation = _Propagation(graph)
                propagation.run(graph, given)
                removed.update((graph.cfg_id, name) if self.recursive else name for name in propagation.remove_unread())
        return removed or None
