"""Keeps a change to a graph from reaching those who use it: its callers, and other nodes that hold it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dataflow.compiler.ir.results import is_result
from dataflow.nodes import NestedSDFG
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.transformation.lifetimes import pin_lifetimes

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def separate_nested_graphs(sdfg: SDFG) -> None:
    """Give each node that shares its graph with another a copy of its own."""
    for state in sdfg.states():
        for node in (node for node in state.nodes() if isinstance(node, NestedSDFG)):
            owner = node.sdfg.parent_nsdfg_node
            if owner is not None and owner is not node and owner.sdfg is node.sdfg:
                node.sdfg = copy.deepcopy(node.sdfg)
                node.sdfg.parent, node.sdfg.parent_nsdfg_node = state, node
            separate_nested_graphs(node.sdfg)


@contextmanager
def keeping_calls(sdfg: SDFG) -> Iterator[None]:
    """Around a change that may remove uses and assignments. A call that worked before it still does, as it did."""
    for graph in sdfg.all_sdfgs_recursive():
        pin_lifetimes(graph)
    if sdfg.parent is not None:
        yield
        return
    arguments, declared = [name for name in sdfg.arglist() if not is_result(name)], set(sdfg.symbols)
    assigned = set[str]().union(*map(assigned_symbols, sdfg.all_sdfgs_recursive()))
    yield
    now = sdfg.arglist()
    if unset := sorted(assigned & (now.keys() - set(arguments))):  # only dead code assigned them
        sdfg.add_state_before(sdfg.start_block, is_start_block=True, assignments=dict.fromkeys(unset, "0"))
    if (forgotten := sorted(declared - sdfg.symbols.keys())) or not now.keys() >= set(arguments):
        sdfg.arg_names = list(dict.fromkeys([*(sdfg.arg_names or arguments), *forgotten]))
