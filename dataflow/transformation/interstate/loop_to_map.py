"""Makes a map of a loop, or moves a loop into one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import axes_of, bound_in, walk
from dataflow.compiler.rewrites import loops, storage
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.memlet import Memlet
from dataflow.nodes import MapEntry, NestedSDFG
from dataflow.sdfg import inlining
from dataflow.sdfg.regions import LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.subsets import Range
from dataflow.transformation.interstate import uses
from dataflow.transformation.interstate.loop_detection import (
    Counter,
    DetectLoop,
    assigned_in_body,
    counter_of,
    keep_final_value,
)
from dataflow.transformation.interstate.map_to_loop import map_to_loop
from dataflow.transformation.interstate.sdfg_nesting import internalise
from dataflow.transformation.interstate.state_fusion import is_plain
from dataflow.transformation.lifetimes import keep_lasting
from dataflow.transformation.lift import Lifted, lift
from dataflow.transformation.nesting import nest_sdfg_subgraph
from dataflow.transformation.queries import require_independent
from dataflow.transformation.rebuild import rebuild_state


def _lift_body(loop: LoopRegion, counter: Counter) -> Lifted:
    states = [loop.start_block]
    while (edges := loop.out_edges(states[-1])) and is_plain(edges[0]) and edges[0].dst not in states:
        states.append(edges[0].dst)
    is_straight = not edges and all(block.kind == "state" for block in states)
    require(is_straight, "its body has branches, loops or assignments of its own")
    lifted = lift(states)
    own = bound_in(lifted.block).union(*(dict(axes_of(statement)) for statement in walk(lifted.block)))
    for name in sorted(own & {counter.name, *counter.span.symbols}):
        raise Refusal(f"its body has a variable of its own named {name!r}, which the loop also uses")
    return lifted


def _rebuild(lifted: Lifted, counter: Counter, nest: ir.Map) -> SDFGState:
    symbols = (lifted.symbols | counter.span.symbols) - {counter.name}
    rebuild_state(replace(lifted, symbols=symbols), (nest,), lifted.states[0])
    return lifted.states[0]


def _replace_loop(loop: LoopRegion, state: SDFGState) -> None:
    loop.parent_graph.add_node(state, ensure_unique_name=True)
    inlining.replace_block(loop, state, state)


class LoopToMap(DetectLoop):
    """A map for a counted loop whose iterations are proved independent. A body with control flow is nested."""

    itervar: str | None = None
    """If given, only loops over this variable."""

    def transform(self, loop: LoopRegion) -> None:
        counter = counter_of(loop)
        require(self.itervar in (None, counter.name), f"it counts with {counter.name!r}")
        require(loop.number_of_nodes(), "its body is empty")
        require(not loop.has_break and not loop.has_return, "it may be left early")
        for name in sorted(assigned_in_body(loop)):
            outlives = uses.is_live(name, loop.start_block) or uses.is_live(name, loop, after=True)
            require(not outlives, f"the symbol {name!r} keeps a value from one iteration for later")
        keep_final_value(loop, counter)
        lifted = None
        with suppress(Refusal):
            lifted = _lift_body(loop, counter)
        _replace_loop(loop, self._nested(loop, counter) if lifted is None else self._flat(lifted, counter))

    def _flat(self, lifted: Lifted, counter: Counter) -> SDFGState:
        loop = ir.Loop(counter.name, counter.span, tuple(s for s in lifted.block if not isinstance(s, ir.Allocate)))
        for allocation in (s for s in lifted.block if isinstance(s, ir.Allocate)):
            try:
                loop = storage.privatise(allocation, loop, lifted.context)
            except Refusal:
                loop = replace(loop, body=(allocation, *loop.body))  # it starts afresh in each iteration anyway
        return _rebuild(lifted, counter, loops.loop_to_map(loop, lifted.context))

    def _nested(self, loop: LoopRegion, counter: Counter) -> SDFGState:
        local, renewed = uses.local_transients(loop), uses.renewed_transients(loop)
        self._rename_own_symbols(loop)
        inlining.expose_jumps(loop)
        for jump in loop.jumps():  # only continues, and a state without transitions ends the iteration too
            for edge in loop.out_edges(jump):
                loop.remove_edge(edge)
            inlining.mark_start(loop)
            inlining.replace_block(jump, last := loop.add_state(jump.label), last)
        loop.remove_nodes_from(set(loop.nodes()) - set(inlining.live_blocks(loop)))
        state = nest_sdfg_subgraph(loop.sdfg, loop)
        node = next(node for node in state.nodes() if isinstance(node, NestedSDFG))
        local &= {*node.in_connectors, *node.out_connectors}
        for name in sorted(local - uses.read_before_written(node.sdfg, local - renewed)):
            internalise(state, node, name)
        keep_lasting(node.sdfg, local - renewed)
        entry = self._wrap(state, node, counter)
        require_independent(loop.sdfg, entry)
        return state

    def _rename_own_symbols(self, loop: LoopRegion) -> None:
        """The body's symbols are dead outside it, but other loops may count with the same names."""
        sdfg, taken = loop.sdfg, uses.names_taken(loop.sdfg)
        elsewhere = uses.used_in(set(sdfg.blocks()) - set(loop.blocks()))
        names = {name: uses.fresh_name(name, taken) for name in sorted(assigned_in_body(loop) & elsewhere)}
        is_size = any(names.keys() & descriptor.symbol_types.keys() for descriptor in sdfg.arrays.values())
        require(not is_size, "its body assigns the size of a container, as another part of the graph does")
        sdfg.symbols |= {new: sdfg.symbols[name] for name, new in names.items() if name in sdfg.symbols}
        loop.replace_dict(names)

    def _wrap(self, state: SDFGState, node: NestedSDFG, counter: Counter) -> MapEntry:
        ins, outs = state.in_edges(node), state.out_edges(node)
        entry, exit = state.add_map(f"loop_{counter.name}", {counter.name: "0:1"})
        entry.map.range = Range([counter.span])
        for edge in (*ins, *outs):
            state.remove_edge(edge)
            path = (edge.src, entry, node) if edge in ins else (node, exit, edge.dst)
            state.add_memlet_path(*path, memlet=edge.data, src_conn=edge.src_conn, dst_conn=edge.dst_conn)
        for src, dst in [(entry, node)] * (not ins) + [(node, exit)] * (not outs):
            state.add_nedge(src, dst, Memlet())
        return entry


class MoveLoopIntoMap(DetectLoop):
    """Interchanges a counted loop with the map that is its body, if no dependence is reversed.

    for t: map i: S   ->   map i: (nested graph: for t: S)
    """

    def transform(self, loop: LoopRegion) -> None:
        counter = counter_of(loop)
        require(loop.number_of_nodes(), "its body is empty")
        lifted = _lift_body(loop, counter)
        nest = lifted.block[0] if len(lifted.block) == 1 else None
        if not isinstance(nest, ir.Map):
            raise Refusal("its body is not one map")
        require(all(counter.name not in span.symbols for _, span in nest.axes), "the map's range depends on the loop")
        axis = counter.name, counter.span
        loops.interchange(replace(nest, axes=(axis, *nest.axes)), [*range(1, len(nest.axes) + 1), 0], lifted.context)
        keep_final_value(loop, counter)
        state = _rebuild(lifted, counter, replace(nest, body=(ir.Map((axis,), nest.body),)))
        _replace_loop(loop, state)
        scopes = state.scope_dict()
        map_to_loop(state, next(node for node in scopes if isinstance(node, MapEntry) and scopes[node] is not None))
