"""Random uses of the graph tools, none of which may change what a first call computes."""

import dataflow as df
from dataflow.sdfg import infer_types, utils


def rotate_names(sdfg, rng):
    """Transients trade names, and so do the parameters of maps."""
    names = [name for name, descriptor in sdfg.arrays.items() if descriptor.transient]
    sdfg.replace_dict(dict(zip(names, rng.sample(names, len(names)), strict=True)) | {"i": "j", "j": "i"})


def shift_and_back(sdfg, rng):
    sdfg.replace("N", "shifted + 2")
    sdfg.replace("shifted", "N - 2")


def lengthen_lifetime(sdfg, rng):
    """Only of a transient that several states use, since one in a map is private to each iteration."""
    for name in sdfg.shared_transients(check_toplevel=False)[:1]:
        sdfg.arrays[name].lifetime = rng.choice([df.AllocationLifetime.Persistent, df.AllocationLifetime.Global])


def consolidate(sdfg, rng):
    utils.consolidate_edges(sdfg)


def infer(sdfg, rng):
    infer_types.infer_connector_types(sdfg)


def edited(sdfg, rng):
    """Changes the graph. Returns the names of the edits."""
    chosen = rng.sample([rotate_names, shift_and_back, lengthen_lifetime, consolidate, infer], 2)
    for edit in chosen:
        edit(sdfg, rng)
    return [edit.__name__ for edit in chosen]


def through_a_reference(sdfg, name):
    """Let every state but a new first one reach an argument through a reference."""
    for state in sdfg.states():
        state.replace(name, "alias")
    sdfg.add_datadesc_reference("alias", sdfg.arrays[name])
    old, first = sdfg.start_block, sdfg.add_state(is_start_block=True)
    sdfg.add_edge(first, old, df.InterstateEdge())
    first.add_edge(first.add_read(name), None, first.add_write("alias"), "set", df.Memlet(name))
    return [f"a reference to {name}"]
