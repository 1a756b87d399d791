"""More small builders."""

from dataflow import Memlet


def single(state, inputs, code, outputs):
    """A tasklet outside any map. Memlets may be given as text."""
    return wire(state, state.add_tasklet("step", set(inputs), set(outputs), code), inputs, outputs)


def nested(state, inner, inputs, outputs, symbols=None, maps=()):
    """A nested graph, inside `maps` from the outermost on."""
    node = state.add_nested_sdfg(inner, None, set(inputs), set(outputs), symbols)
    return wire(state, node, inputs, outputs, maps)


def wire(state, node, inputs, outputs, maps=()):
    """Join a node's connectors to new access nodes, through the `(entry, exit)` pairs of `maps`."""
    entries, exits = [entry for entry, _ in maps], [exit for _, exit in reversed(maps)]
    for connector, given in inputs.items():
        memlet = Memlet(given) if isinstance(given, str) else given
        state.add_memlet_path(state.add_read(memlet.data), *entries, node, dst_conn=connector, memlet=memlet)
    if entries and not inputs:
        state.add_memlet_path(*entries, node, memlet=Memlet())
    for connector, given in outputs.items():
        memlet = Memlet(given) if isinstance(given, str) else given
        state.add_memlet_path(node, *exits, state.add_write(memlet.data), src_conn=connector, memlet=memlet)
    return node
