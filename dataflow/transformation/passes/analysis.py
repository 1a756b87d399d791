"""Passes that only look. Each returns a result for every graph, by its `cfg_id`."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from dataflow import lazy
from dataflow.compiler.rewrites.legality import Refusal
from dataflow.sdfg.regions import LoopRegion
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.symbolic import to_sympy
from dataflow.transformation.interstate.loop_detection import counter_of
from dataflow.transformation.pass_pipeline import Modifies, Pass, Results

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["AccessRanges", "AccessSets", "FindAccessNodes", "FindAccessStates", "StateReachability", "SymbolAccessSets"]


class _Analysis(Pass):
    CATEGORY = "Analysis"

    def modifies(self) -> Modifies:
        return Modifies.Nothing

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> dict[int, Any]:
        return {graph.cfg_id: self._of(graph) for graph in sdfg.all_sdfgs_recursive()}

    def _of(self, sdfg: SDFG) -> Any:
        raise NotImplementedError


class StateReachability(_Analysis):
    """For each state, those that may run after it."""

    def _of(self, sdfg: SDFG) -> Any:
        return {state: self._after(state) for state in sdfg.states()}

    def _after(self, block: Any) -> set[Any]:
        if (region := block.parent_graph) is None:
            return set()
        later = {one for following in region.successors(block) for one in region.reachable_from(following)}
        again = [region] if isinstance(region, LoopRegion) else []
        return {state for one in (*later, *again) for state in one.all_states()} | self._after(region)


class AccessSets(_Analysis):
    """For each state, the containers that it or its transitions read, and those that it writes."""

    def _of(self, sdfg: SDFG) -> Any:
        sets = {state: state.read_and_write_sets() for state in sdfg.states()}
        for edge in sdfg.all_interstate_edges():
            for end in {edge.src, edge.dst} & sets.keys():
                sets[end][0].update(edge.data.free_symbols & sdfg.arrays.keys())
        return sets


class FindAccessStates(AccessSets):
    """For each container, the states that use it."""

    def _of(self, sdfg: SDFG) -> Any:
        found = defaultdict(set)
        for state, (read, written) in super()._of(sdfg).items():
            for name in (*read, *written, *(node.data for node in state.data_nodes())):
                found[name].add(state)
        return found


class FindAccessNodes(_Analysis):
    """For each container and each state, the access nodes that are read, and those that are written."""

    def _of(self, sdfg: SDFG) -> Any:
        found: dict[str, dict[Any, list[set[Any]]]] = defaultdict(lambda: defaultdict(lambda: [set(), set()]))
        for state in sdfg.states():
            for node in state.data_nodes():
                for nodes, degree in zip(found[node.data][state], (state.out_degree, state.in_degree), strict=True):
                    nodes.update([node] if degree(node) else [])
        return found


class SymbolAccessSets(_Analysis):
    """For each state and each transition, the symbols that it reads, and those that it assigns."""

    def _of(self, sdfg: SDFG) -> Any:
        outlines, arrays = Outlines(), sdfg.arrays.keys()
        found: dict[Any, Any] = {s: ({name for name, _ in outlines.used_in(s)} - arrays, set()) for s in sdfg.states()}
        return found | {e: (e.data.free_symbols - arrays, set(e.data.assignments)) for e in sdfg.all_interstate_edges()}


class AccessRanges(_Analysis):
    """For each container, the memlets at its access nodes."""

    def _of(self, sdfg: SDFG) -> Any:
        found: dict[str, set[Any]] = defaultdict(set)
        for state in sdfg.states():
            for node in state.data_nodes():
                found[node.data].update(edge.data for edge in state.all_edges(node) if not edge.data.is_empty())
        return found


def _part_of_range(loop: LoopRegion, part: str) -> Any:
    try:
        return to_sympy(getattr(counter_of(loop).tested, part))
    except Refusal:
        return None


def get_init_assignment(loop: LoopRegion) -> Any:
    """The first value of a counted loop's variable. Like the next two, it is None for any other loop."""
    return _part_of_range(loop, "first")


def get_loop_end(loop: LoopRegion) -> Any:
    """The last value that passes its condition."""
    return _part_of_range(loop, "last")


def get_loop_stride(loop: LoopRegion) -> Any:
    return _part_of_range(loop, "step")


lazy.submodules(__name__, "loop_analysis")
