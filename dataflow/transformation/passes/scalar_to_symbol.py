"""Turning scalars into symbols: each write becomes an assignment on a transition."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from dataflow.compiler.rewrites.legality import Refusal
from dataflow.data import Array, Scalar
from dataflow.dtypes import Language
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, Tasklet
from dataflow.sdfg.conditions import integer_form, integer_test
from dataflow.sdfg.graph import MultiConnectorEdge, SubgraphView
from dataflow.sdfg.to_ir.free_symbols import code_of
from dataflow.sdfg.transition import expression, substituted
from dataflow.transformation.base import changing
from dataflow.transformation.dataflow.tasklets import formula
from dataflow.transformation.excerpt import transients_of
from dataflow.transformation.helpers import state_fission
from dataflow.transformation.interstate.uses import bound_by_maps, fresh_name, is_live, names_taken
from dataflow.transformation.nodes import text_of
from dataflow.transformation.pass_pipeline import Pass, Results

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def _element(state: SDFGState, edge: MultiConnectorEdge) -> str | None:
    """The one element that an edge takes from an access node, as a transition would name it."""
    if not isinstance(edge.src, AccessNode) or type(descriptor := edge.src.desc(state)) not in (Array, Scalar):
        return None
    subset = edge.data.subset if edge.data.data == edge.src.data else edge.data.other_subset
    if descriptor.total_size == 1:
        return edge.src.data
    if subset is None or any(span.size != 1 for span in subset.spans):
        return None
    return f"{edge.src.data}[{', '.join(text_of(span.first) for span in subset.spans)}]"


def _value(state: SDFGState, edge: MultiConnectorEdge) -> str | None:
    """What a write stores, if a transition could work that out."""
    node = edge.src
    if edge.data.wcr or len(state.data_edges(edge.dst)[0]) != 1 or state.entry_node(edge.dst) is not None:
        return None
    if not isinstance(node, Tasklet):
        return _element(state, edge)
    inputs = {one.dst_conn or "": _element(state, one) for one in state.in_edges(node) if one.dst_conn}
    is_plain = node.language is Language.Python and not any(
        (*node.in_connectors.values(), *node.out_connectors.values())
    )
    if not is_plain or not all(inputs.values()) or len(state.data_edges(node)[1]) != 1 or code_of(node).indexed:
        return None
    value = formula(node)
    return None if value is None else substituted(ast.unparse(value), {k: str(v) for k, v in inputs.items()})


def _can_read(name: str, edge: MultiConnectorEdge) -> bool:
    node = edge.dst
    if not isinstance(node, Tasklet) or node.language is not Language.Python or node.in_connectors[edge.dst_conn or ""]:
        return False
    own = code_of(node).assigns | node.in_connectors.keys() | node.out_connectors.keys()
    return edge.dst_conn not in code_of(node).indexed | code_of(node).assigns and name not in own - {edge.dst_conn}


def find_promotable_scalars(sdfg: SDFG, transients_only: bool = True, integers_only: bool = True) -> set[str]:
    """The transient scalars that are written outside maps by one formula or one copy, and that only tasklets read."""
    kinds = "i" if integers_only else "biuf"
    names = {name for name in transients_of(sdfg) - bound_by_maps(sdfg) if isinstance(sdfg.arrays[name], Scalar)}
    names = {name for name in names if sdfg.arrays[name].dtype.dtype.kind in kinds} & {
        n.data for n in sdfg.data_nodes()
    }
    texts = [edge.data.label for edge in sdfg.all_transitions()]
    for state in sdfg.states():
        texts += [str(node) for node in state.nodes()] + [str(getattr(n, "symbol_mapping", "")) for n in state.nodes()]
        for edge in (edge for edge in state.edges() if edge.data.data):
            texts.append(f"{edge.data.window} {edge.data.other_subset}")
            path = state.memlet_path(edge)
            source, target = (getattr(end, "data", None) for end in (path[0].src, path[-1].dst))
            names -= {edge.data.data} - {source, target}  # it has no access node
            if target in names and _value(state, path[-1]) is None:
                names.remove(target)
            if source in names and (path[0].src.setzero or not _can_read(source, path[-1])):
                names.remove(source)
    return names - set(re.findall(r"(\w+)\[", " ".join(texts)))


def _remove(state: SDFGState, node: AccessNode | Tasklet) -> None:
    """What ran before it still runs before what ran after it."""
    for before in state.predecessors(node):
        for after in (after for after in state.successors(node) if not state.edges_between(before, after)):
            state.add_nedge(before, after, Memlet())
    state.remove_node(node)


def _promote(sdfg: SDFG, name: str) -> None:
    dtype, pending, transitions = sdfg.arrays[name].dtype, fresh_name(name, names_taken(sdfg)), []
    while found := [(s, n) for s in sdfg.states() for n in s.data_nodes() if n.data == name and n.has_writes(s)]:
        state, node = found[0]
        first = state_fission(SubgraphView(state, [node]))  # it ends with this write
        node = [one for one in first.data_nodes() if one.data == name and one.has_writes(first)][-1]
        (edge,) = first.data_edges(node)[0]
        value = _value(first, edge)
        assert value is not None
        form = integer_form(expression(value), integer_test(sdfg))
        is_exact = form is not None and (
            dtype.dtype.itemsize == 8 or (form.is_constant and abs(int(form.offset)) < 2**31)
        )
        for one in (node, edge.src) if isinstance(edge.src, Tasklet) else (node,):
            _remove(first, one)
        transitions.append(first.parent_graph.out_edges(first)[0].data)
        transitions[-1].assignments[pending] = value if is_exact else f"numpy.{dtype.dtype.name}({value})"
    for state in sdfg.states():
        for node in (node for node in state.data_nodes() if node.data == name):
            for read in [leaf for edge in state.data_edges(node)[1] for leaf in state.memlet_tree(edge).leaves()]:
                value = name if dtype.dtype.itemsize == 8 else f"numpy.{dtype.dtype.name}({name})"
                read.dst.code = substituted(read.dst.code.as_string, {read.dst_conn or "": value})
                state.remove_memlet_path(read, remove_orphans=False)
            _remove(state, node)
        state.remove_nodes_from(node for node in state.data_nodes() if not state.degree(node))
    sdfg.arrays.pop(name, None)
    sdfg.add_symbol(name, dtype)
    for transition in transitions:
        transition.assignments = {name: transition.assignments[pending]}
    if is_live(name, sdfg.start_block):  # a transient starts as zero
        sdfg.add_state_before(sdfg.start_block, is_start_block=True, assignments={name: "0"})


class ScalarToSymbolPromotion(Pass):
    """Makes a symbol of each scalar that `find_promotable_scalars` finds. Returns their names."""

    CATEGORY = "Simplification"
    ignore: Iterable[str] = ()
    integers_only = True
    transients_only = True
    """A hint: an argument always stays one."""

    def apply_pass(self, sdfg: SDFG, pipeline_results: Results) -> set[str] | None:
        promoted = set[str]()
        sdfg.fill_scope_connectors()
        tried = set(self.ignore or ())
        while names := find_promotable_scalars(sdfg, integers_only=self.integers_only) - tried:
            tried.add(name := min(names))
            with suppress(Refusal), changing(sdfg):
                _promote(sdfg, name)
                promoted.add(name)
        return promoted or None
