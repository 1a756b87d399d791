"""The simplifications, by the names of DaCe's passes. Each returns what it removed, or None."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dataflow.compiler.rewrites.legality import Refusal
from dataflow.sdfg.consolidation import consolidate_edges
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.transformation import dataflow, interstate
from dataflow.transformation.base import apply_all, changing
from dataflow.transformation.dataflow.storage import reuse_transients
from dataflow.transformation.excerpt import names_needed, names_used, transients_of
from dataflow.transformation.interface import keeping_calls, separate_nested_graphs
from dataflow.transformation.pass_pipeline import FixedPointPipeline, Pass, Results, all_states
from dataflow.transformation.passes.constants import ConstantPropagation

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class _Simplification(Pass):
    CATEGORY = "Simplification"


def _repeat(sdfg: SDFG, *kinds: Any) -> int | None:
    return sum(map(len, apply_all(sdfg, kinds, how="repeated"))) or None


class FuseStates(_Simplification):
    """`StateFusion` and `BlockFusion`, wherever they apply. Returns how often that was."""

    permissive = False
    progress: bool | None = None

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> int | None:
        return _repeat(sdfg, interstate.StateFusion, interstate.BlockFusion)


class InlineSDFGs(FuseStates):
    """Inlines each nested graph that can be. Returns how many were."""

    multistate = True

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> int | None:
        return _repeat(sdfg, interstate.InlineSDFG, *[interstate.InlineMultistateSDFG] * self.multistate)


class DeadStateElimination(_Simplification):
    """Removes the transitions that are never taken, and the blocks that nothing leads to."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> set[Any] | None:
        def parts() -> set[Any]:
            return {*sdfg.all_control_flow_blocks(recursive=True), *sdfg.all_interstate_edges(recursive=True)}

        before = parts()
        return before - parts() if _repeat(sdfg, interstate.DeadStateElimination) else None


class DeadDataflowElimination(_Simplification):
    """Removes the nodes whose results nothing reads. Returns them by state."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> dict[Any, set[Any]] | None:
        before = {state: set(state.nodes()) for state in all_states(sdfg)}
        _repeat(sdfg, dataflow.DeadDataflowElimination)
        return {state: gone for state, nodes in before.items() if (gone := nodes - set(state.nodes()))} or None


class ArrayElimination(_Simplification):
    """Removes the transients that are only copies, only slices, or not used."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> set[str] | None:
        before = {graph: set(graph.arrays) for graph in sdfg.all_sdfgs_recursive()}
        _repeat(sdfg, dataflow.RedundantArray, dataflow.RedundantSecondArray, dataflow.RemoveSliceView)
        _repeat(sdfg, dataflow.MergeSourceSinkArrays)
        for graph in before:
            for name in transients_of(graph) - names_used(graph):
                del graph.arrays[name]
        return {name for graph, names in before.items() for name in names - graph.arrays.keys()} or None


class RemoveUnusedSymbols(_Simplification):
    """Forgets the symbols that nothing uses, or only those among `symbols`. Returns `(cfg_id, name)` for each."""

    recursive = True
    symbols: Iterable[str] | None = None

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> set[tuple[int, str]] | None:
        with keeping_calls(sdfg):
            separate_nested_graphs(sdfg)
            graphs = reversed(list(sdfg.all_sdfgs_recursive())) if self.recursive else [sdfg]
            return {(graph.cfg_id, name) for graph in graphs for name in self._remove_from(graph)} or None

    def _remove_from(self, sdfg: SDFG) -> set[str]:
        unused = sdfg.symbols.keys() - names_needed(sdfg) - assigned_symbols(sdfg)
        if self.symbols is not None:
            unused.intersection_update(self.symbols)
        for name in unused:
            del sdfg.symbols[name]
        if (node := sdfg.parent_nsdfg_node) is not None:
            node.symbol_mapping = {name: value for name, value in node.symbol_mapping.items() if name not in unused}
        return unused


class ConsolidateEdges(_Simplification):
    """One edge for those that take a container through the same end of a map. Returns how many went."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> int | None:
        return consolidate_edges(sdfg) or None


class TransientReuse(Pass):
    """Lets a transient take the place of one of the same layout that its state no longer needs."""

    CATEGORY = "Memory Footprint Reduction"
    verbose = False

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> set[str] | None:
        gone = set[str]()
        with changing(sdfg):
            for state in list(all_states(sdfg)):
                with suppress(Refusal):
                    gone |= reuse_transients(state)
        return gone or None


SIMPLIFY_PASSES = [
    InlineSDFGs, FuseStates, ConstantPropagation, DeadStateElimination, DeadDataflowElimination, ArrayElimination,
    RemoveUnusedSymbols, ConsolidateEdges,
]  # fmt: skip


class SimplifyPass(FixedPointPipeline):
    """All the simplifications but those named in `skip`, until none applies."""

    CATEGORY = "Simplification"

    def __init__(
        self,
        validate: bool = False,
        validate_all: bool = False,
        skip: Iterable[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.skip = set(skip or ())
        super().__init__(kind() for kind in SIMPLIFY_PASSES if kind.__name__ not in self.skip)
