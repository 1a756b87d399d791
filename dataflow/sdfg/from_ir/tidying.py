"""Makes a state that was wired in program order look as if it had been built by hand."""

from dataflow.nodes import MapEntry, MapExit
from dataflow.sdfg.graph import in_order, reached
from dataflow.sdfg.state import SDFGState


def tidy(state: SDFGState, in_flow_order: bool) -> None:
    _remove_implied_order(state)
    if in_flow_order:
        nodes = in_order(state.nodes(), [(edge.src, edge.dst) for edge in state.edges()])
        for edge in [edge for node in nodes for edge in state.out_edges(node)]:
            state.remove_edge(edge)
            state.add_edge(edge.src, edge.src_conn, edge.dst, edge.dst_conn, edge.data)


def _remove_implied_order(state: SDFGState) -> None:
    """Transitive reduction, of the edges that only order."""
    for edge in state.edges():
        if edge.data.is_empty() and not isinstance(edge.src, MapEntry) and not isinstance(edge.dst, MapExit):
            others = [one.dst for one in state.out_edges(edge.src) if one is not edge]
            if any(edge.dst in reached(other, state.successors) for other in others):
                state.remove_edge(edge)
