"""Turns references into views, which is how they are compiled.

The IR has no pointers. So a symbol remembers which container a reference was last set to, and each state that uses the
reference gets one copy for each such container:

    set: r = A  ...  set: r = B  ...  use(r)    ->    k = 1  ...  k = 2  ...  if k == 1: use(A) elif k == 2: use(B)
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, NamedTuple

from dataflow.data import Reference, View
from dataflow.errors import InvalidSDFGNodeError
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, MapEntry, Node
from dataflow.sdfg.graph import reached
from dataflow.sdfg.inlining import replace_block
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion
from dataflow.sdfg.transition import InterstateEdge
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class Target(NamedTuple):
    container: str
    window: Range


def references_in(sdfg: SDFG) -> list[tuple[SDFG, str]]:
    return [(graph, name) for graph, name, one in sdfg.arrays_recursive() if isinstance(one, Reference)]


def without_references(sdfg: SDFG) -> SDFG:
    """The graph itself if it has none, or else a copy."""
    if references_in(sdfg):
        sdfg = copy.deepcopy(sdfg)
        while found := references_in(sdfg):  # copying a state copies the graphs in it, so the inner ones go first
            _resolve(*found[-1])
    return sdfg


def _resolve(sdfg: SDFG, name: str) -> None:
    uses = [(state, node) for state in sdfg.states() for node in state.data_nodes() if node.data == name]
    setters = [(state, node) for state, node in uses if state.in_edges_by_connector(node, "set")]
    latest = {node: _latest_setter(state, node) for state, node in uses}
    inheriting = {state: node for state, node in uses if latest[node] is None}
    for node in inheriting.values() if not setters else ():
        raise InvalidSDFGNodeError(f"the reference {name!r} is never set. Lead an edge into its connector 'set'.", node)
    selector, targets = _remember_targets(sdfg, name, setters) if inheriting else ("", [])
    for state, node in uses:
        if (setter := latest[node]) is not None and setter is not node:
            _tie(state, node, _target(state, setter))
    for state, node in setters:
        node.remove_in_connector("set")
        state.in_edges_by_connector(node, "set")[0].dst_conn = "views"
    sdfg.arrays[name] = View.view(sdfg.arrays[name], sdfg.arrays[name].debuginfo)
    for state in inheriting:
        _choose_at_run_time(state, name, selector, targets)


def _latest_setter(state: SDFGState, node: AccessNode) -> AccessNode | None:
    """The node that sets the reference last before this one in its state. That may be this one."""
    start: Node = node
    before = set(reached(start, state.predecessors))
    earlier = (one for one in state.scope_dict() if one in before)
    twins = [one for one in earlier if isinstance(one, AccessNode) and one.data == node.data]
    return next((one for one in reversed(twins) if state.in_edges_by_connector(one, "set")), None)


def _target(state: SDFGState, setter: AccessNode) -> Target:
    """What a node sets its reference to, for the uses at other nodes."""
    edge, arrays = state.in_edges_by_connector(setter, "set")[0], state.sdfg.arrays
    source = state.memlet_path(edge)[0].src
    if isinstance(source, AccessNode) and not isinstance(arrays[source.data], Reference | View):
        given = edge.data.window if edge.data.data == source.data else edge.data.other_subset
        window = given or Range.from_array(arrays[source.data])
        reads_data = any(atom.kind == "element" for span in window.spans for end in span for atom in end.atoms())
        if state.entry_node(setter) is None and not reads_data and window.free_symbols.isdisjoint(arrays):
            return Target(source.data, window)
    raise InvalidSDFGNodeError(
        f"the reference {setter.data!r} is also used at other access nodes, so it must be set outside any map, to part "
        "of an array, by a memlet that reads no data. Set it so, or use a view.",
        setter,
    )


def _remember_targets(sdfg: SDFG, name: str, setters: list[tuple[SDFGState, AccessNode]]) -> tuple[str, list[Target]]:
    """Assign, after each state that sets the reference, the number of its target and the symbols of the window."""
    selector, targets = sdfg.add_symbol(f"{name}_target", find_new_name=True), []
    unset: dict[str, int] = {}
    for state in dict(setters):
        last = next(node for node in reversed(state.scope_dict()) if (state, node) in setters)
        container, window = _target(state, last)  # type: ignore[arg-type]
        kept = {old: sdfg.add_symbol(f"{name}_{old}", find_new_name=True) for old in sorted(window.free_symbols)}
        (window := Range(window)).replace(kept)
        if (container, window) not in targets:
            targets.append(Target(container, window))
        values = {new: old for old, new in kept.items()} | {selector: 1 + targets.index(Target(container, window))}
        state.parent_graph.add_state_after(state, assignments=values)
        unset |= dict.fromkeys(values, 0)
    start = sdfg.start_block
    sdfg.add_edge(sdfg.add_state(is_start_block=True), start, InterstateEdge(assignments=unset))
    return selector, targets


def _tie(state: SDFGState, node: AccessNode, target: Target) -> None:
    around, entries = state.scope_dict(), list[MapEntry]()
    while (entry := around[entries[0] if entries else node]) is not None:
        entries.insert(0, entry)
    memlet = Memlet(data=target.container, subset=target.window)
    state.add_memlet_path(state.add_access(target.container), *entries, node, memlet=memlet, dst_conn="views")


def _choose_at_run_time(state: SDFGState, name: str, selector: str, targets: list[Target]) -> None:
    state.parent_graph.add_node(choice := ConditionalBlock(state.label), ensure_unique_name=True)
    for number, target in enumerate(targets, 1):
        choice.add_branch(f"{selector} == {number}", branch := ControlFlowRegion(target.container))
        branch.add_node(twin := copy.deepcopy(state))
        for node in twin.data_nodes():
            if node.data == name and not twin.in_edges_by_connector(node, "views"):
                _tie(twin, node, target)
    choice.add_branch(None, unset := ControlFlowRegion("unset"))
    code = f"raise ValueError('the reference {name} is used before it is set')"
    unset.add_state().add_tasklet("unset", (), (), code, debuginfo=state.debuginfo)
    replace_block(state, choice, choice)
