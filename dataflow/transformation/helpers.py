"""Edits and questions that transformations have in common."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import var
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.rewrites import loops
from dataflow.compiler.rewrites.legality import Refusal, RewriteContext, quoted, require, require_commute
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, CodeNode, MapEntry, MapExit, Node
from dataflow.sdfg import paths
from dataflow.sdfg.graph import MultiConnectorEdge, reached
from dataflow.sdfg.outer_memlets import unsqueeze_memlet
from dataflow.sdfg.to_ir.free_symbols import Outlines, assigned_symbols
from dataflow.sdfg.to_ir.structure import cycles_in
from dataflow.sdfg.transition import InterstateEdge
from dataflow.subsets import Answer, Range
from dataflow.symbolic import to_index
from dataflow.transformation.base import changing
from dataflow.transformation.dataflow import StripMining
from dataflow.transformation.dataflow.maps import expanded
from dataflow.transformation.excerpt import names_needed
from dataflow.transformation.lift import lift
from dataflow.transformation.nesting import nest_sdfg_subgraph, nest_state_subgraph
from dataflow.transformation.queries import rewrite_map, state_of
from dataflow.transformation.rebuild import rebuild_state
from dataflow.transformation.steps import as_new_map

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "are_subsets_contiguous", "constant_symbols", "contained_in", "extract_map_dims", "find_contiguous_subsets",
    "get_internal_scopes", "get_parent_map", "is_symbol_unused", "nest_sdfg_subgraph", "nest_state_subgraph",
    "offset_map", "permute_map", "reconnect_edge_through_map", "redirect_edge", "replace_code_to_code_edges",
    "replicate_scope", "split_interstate_edges", "state_fission", "state_fission_after", "tile", "unsqueeze_memlet",
]  # fmt: skip


# Maps


def tile(sdfg: SDFG, map_entry: MapEntry, divides_evenly: bool, skew: bool, **tile_sizes: Any) -> None:
    """A map over tiles for each of the parameters that is given a size, in the order given."""
    with changing(sdfg):
        for name, size in tile_sizes.items():
            if name not in map_entry.params:
                raise ValueError(f"{map_entry.describe()} has no parameter {name!r}. It has {map_entry.params}.")
            step = StripMining(dim_idx=map_entry.params.index(name), tile_size=size, skew=skew)
            step.apply_where(sdfg, {"map_entry": map_entry})


def permute_map(map_entry: MapEntry, perm: Sequence[int]) -> None:
    """Put a map's axes in another order. Unlike `MapDimShuffle`, it asks for no proof."""
    if sorted(perm) != list(range(len(map_entry.params))):
        raise ValueError(f"{list(perm)} is not an order for the {len(map_entry.params)} axes of {map_entry.describe()}")
    map_entry.params = [map_entry.params[axis] for axis in perm]
    map_entry.range = [map_entry.range.spans[axis] for axis in perm]


def extract_map_dims(sdfg: SDFG, map_entry: MapEntry, dims: Sequence[int]) -> tuple[MapEntry, MapEntry]:
    """Leave the map these axes, and put the others in a new map inside it. Returns the two entries."""
    others = [axis for axis in range(len(map_entry.params)) if axis not in dims]
    if not dims or len(dims) + len(others) != len(map_entry.params):
        raise ValueError(f"{list(dims)} are not some of the {len(map_entry.params)} axes of {map_entry.describe()}")
    entries = [map_entry]

    def change(nest: ir.Map, context: RewriteContext) -> ir.Map:
        nest = expanded(loops.interchange(nest, [*dims, *others], context), len(dims))
        entries.append(loops.only_map_in(nest).origin.element if others else map_entry)
        return nest

    with changing(sdfg):
        rewrite_map(state_of(sdfg, map_entry), map_entry, change, must_change=False)
    return entries[0], entries[1]


def offset_map(state: SDFGState, entry: MapEntry, dim: int, offset: Any, negative: bool = True) -> None:
    """Move the range of one axis down by `offset`, or up. The body does what it did."""
    by = -to_index(offset) if negative else to_index(offset)

    def change(nest: ir.Map, context: RewriteContext) -> ir.Map:
        outer = {ir.user_name(name): name for name in nest.axes[dim][1].symbols}
        require(by.symbols.isdisjoint(entry.params[dim:]), "the offset depends on the axis, or on one inside it")
        amount = by.subs({name: var(own) for name, own in outer.items()})
        return loops.shift(nest, dim % len(nest.axes), amount, context)

    with changing(state.sdfg):
        rewrite_map(state, entry, change, must_change=False)


def replicate_scope(sdfg: SDFG, state: SDFGState, scope: Any) -> Any:
    """Run a map a second time, as a copy with transients of its own. Returns the subgraph of the copy."""
    made = []

    def change(nest: ir.Map, context: RewriteContext) -> ir.Block:
        (twin,) = context.copy_of((as_new_map(nest, "copy"),))
        assert isinstance(twin, ir.Map)
        made.append(twin.origin.element)
        return nest, twin

    with changing(sdfg):
        rewrite_map(state, scope.entry, change)
    return state.scope_subgraph(made[0])


def get_parent_map(state: SDFGState, node: Node | None = None) -> tuple[MapEntry, SDFGState] | None:
    """The innermost map around a node or a state, and that map's state. It may be in a graph further out."""
    if node is not None and (entry := state.entry_node(node)) is not None:
        return entry, state
    return None if state.sdfg.parent is None else get_parent_map(state.sdfg.parent, state.sdfg.parent_nsdfg_node)


def contained_in(state: SDFGState, node: Node, scope: MapEntry) -> bool:
    """Whether a node is in a map, at any depth, or is its entry."""
    outer = get_parent_map(state, node)
    return node is scope or (outer is not None and contained_in(outer[1], outer[0], scope))


def get_internal_scopes(state: SDFGState, entry: MapEntry, immediate: bool = False) -> list[tuple[SDFGState, MapEntry]]:
    """The maps in a map, also those in nested graphs. With `immediate`, only those that no other is around."""
    maps = [(part, node) for node, part in state.all_nodes_recursive() if isinstance(node, MapEntry)]
    if immediate:
        return [(part, node) for part, node in maps if get_parent_map(part, node) == (entry, state)]
    return [(part, node) for part, node in maps if node is not entry and contained_in(part, node, entry)]


# States


def state_fission(subgraph: Any, label: str | None = None) -> SDFGState:
    """Move some nodes, and all that must run before them, to a new state in front of theirs. Returns that."""
    state = subgraph.graph
    with changing(state.sdfg):
        _split(state, subgraph.nodes(), new := state.parent_graph.add_state_before(state, label), state)
    return new


def state_fission_after(state: SDFGState, node: Node, label: str | None = None) -> SDFGState:
    """Move all that need not run before a node to a new state behind its own. Returns that."""
    with changing(state.sdfg):
        _split(state, [node], state, new := state.parent_graph.add_state_after(state, label))
    return new


def _split(state: SDFGState, nodes: Iterable[Node], first: SDFGState, second: SDFGState) -> None:
    wanted = {earlier for node in nodes for earlier in reached(node, state.predecessors)}
    lifted = lift([state])
    allocations = {s.container.name: s for s in lifted.block if isinstance(s, ir.Allocate)}
    early, late = list[ir.Statement](), list[ir.Statement]()
    for statement in (s for s in reversed(lifted.block) if not isinstance(s, ir.Allocate)):
        element, part = getattr(getattr(statement, "origin", None), "element", None), early
        if getattr(element, "dst", element) not in wanted:
            with suppress(Refusal):
                if early:
                    require_commute((statement,), tuple(early), lifted.context)
                part = late
        part.insert(0, statement)
    later = containers_in(tuple(late))
    shared = {name: ir.user_name(name) for name in allocations.keys() & containers_in(tuple(early)) & later}
    for name, given in shared.items():
        needs_zeros = Flow(lifted.block, allocations.pop(name).container, lifted.context.facts).reads_old_values
        may_last = given in lifted.owned and not (needs_zeros and cycles_in(Outlines().tree(state.sdfg)))
        require(may_last, f"{quoted(name)} cannot pass from one state to another")
    kept = {ir.user_name(name) for name in later}
    state.remove_nodes_from(state.nodes())
    for target, part in ((second, late), (first, early)):
        owned = {n: d for n, d in lifted.owned.items() if n not in shared.values() and (n in kept) == (part is late)}
        half = replace(lifted, states=[target], names=lifted.names | shared, owned=owned)
        rebuild_state(half, (*allocations.values(), *part), target)


def split_interstate_edges(cfg: Any) -> None:
    """Give each transition that both tests and assigns a state between the two."""
    for edge in list(cfg.all_interstate_edges()):
        if edge.data.assignments and not edge.data.is_unconditional():
            region = edge.src.parent_graph
            region.add_edge(middle := region.add_state(), edge.dst, InterstateEdge(None, edge.data.assignments))
            # All are joined anew, since the first whose condition holds is taken.
            for old in region.out_edges(edge.src):
                region.remove_edge(old)
                if old.data is edge.data and old.dst is edge.dst:
                    region.add_edge(old.src, middle, InterstateEdge(old.data.condition))
                else:
                    region.add_edge(*old)


def is_symbol_unused(sdfg: SDFG, sym: str) -> bool:
    return sym not in names_needed(sdfg)


def constant_symbols(sdfg: SDFG) -> set[str]:
    """The declared symbols that nothing assigns."""
    return sdfg.symbols.keys() - assigned_symbols(sdfg)


# Edges and memlets


def redirect_edge(
    state: SDFGState,
    edge: MultiConnectorEdge,
    new_src: Node | None = None,
    new_dst: Node | None = None,
    new_src_conn: str | None = None,
    new_dst_conn: str | None = None,
    new_data: str | None = None,
    new_memlet: Memlet | None = None,
) -> MultiConnectorEdge:
    """Replace an edge by one that differs in what is given. `new_data` renames the container along its whole path."""
    if new_data is not None and new_memlet is not None:
        raise ValueError("give new_data or new_memlet, not both")
    for step in list(state.memlet_tree(edge)) if new_data else ():
        step.data.data = new_data
    state.remove_edge(edge)
    source, target = new_src or edge.src, new_dst or edge.dst
    return state.add_edge(
        source, new_src_conn or edge.src_conn, target, new_dst_conn or edge.dst_conn, new_memlet or edge.data
    )


def reconnect_edge_through_map(
    state: SDFGState, edge: MultiConnectorEdge, new_node: MapEntry | MapExit, keep_src: bool
) -> tuple[MultiConnectorEdge, MultiConnectorEdge]:
    """Lead an edge through a map's entry or exit. Returns the edge into that, and the edge out of it."""
    passage = None if edge.data.is_empty() else paths.free_passage(new_node, "1")
    inward, outward = paths.open_passage(new_node, passage)
    state.remove_edge(edge)
    first = state.add_edge(edge.src, edge.src_conn, new_node, inward, copy.deepcopy(edge.data))
    return first, state.add_edge(new_node, outward, edge.dst, edge.dst_conn, edge.data)


def replace_code_to_code_edges(sdfg: SDFG) -> None:
    """Put an access node on each edge that takes a container straight from one node that computes to another."""
    for state in sdfg.states():
        for edge in state.edges():
            if isinstance(edge.src, CodeNode) and isinstance(edge.dst, CodeNode) and edge.data.data:
                state.remove_edge(edge)
                state.add_edge(edge.src, edge.src_conn, middle := AccessNode(edge.data.data), None, edge.data)
                state.add_edge(middle, None, edge.dst, edge.dst_conn, Memlet(data=middle.data, subset=edge.data.subset))


def are_subsets_contiguous(subset_a: Range, subset_b: Range, dim: int | None = None) -> bool:
    """Whether the two are proved to make up one range without gaps. With `dim`, they may differ only there."""
    differing = {axis for axis, (a, b) in enumerate(zip(subset_a.spans, subset_b.spans, strict=True)) if a != b}
    is_dense = all(span.step == 1 for span in subset_a.union(subset_b).spans)
    is_allowed = dim is None or differing <= {dim % len(subset_a)}
    return is_allowed and is_dense and subset_a.check_union(subset_b) is Answer.PROVED


def find_contiguous_subsets(subset_list: Iterable[Range], dim: int | None = None) -> set[Range]:
    """The ranges, joined as far as `are_subsets_contiguous` allows."""
    done, waiting = list[Range](), list(subset_list)
    while waiting:
        one = waiting.pop()
        if (other := next((old for old in done if are_subsets_contiguous(one, old, dim)), None)) is None:
            done.append(one)
        else:
            done.remove(other)
            waiting.append(one.union(other))
    return set(done)
