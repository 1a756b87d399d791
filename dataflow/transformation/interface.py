"""Keeps a change to a graph from reaching those who use it: its callers, and other nodes that hold it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from dataflow import dtypes
from dataflow.compiler.ir.results import is_result
from dataflow.nodes import NestedSDFG
from dataflow.sdfg.to_ir.free_symbols import assigned_symbols
from dataflow.sdfg.transition import InterstateEdge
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


def _leave_unassigned(sdfg: SDFG, symbols: set[str]) -> None:
    """Assign them on a way that is never taken. They are then no arguments, and reading one is still an error."""
    if symbols:
        never, _ = sdfg.add_scalar("never", dtypes.bool_, transient=True, find_new_name=True)
        start = sdfg.start_block
        before = sdfg.add_state_before(start, is_start_block=True)
        sdfg.add_edge(before, start, InterstateEdge(never, dict.fromkeys(sorted(symbols), "0")))


@contextmanager
def keeping_symbols_inside(sdfg: SDFG) -> Iterator[None]:
    """Around the removal of dead code from a nested graph, whose symbols would else become those of its parent."""
    node = sdfg.parent_nsdfg_node
    own = assigned_symbols(sdfg) if node else set()
    own = own and own - sdfg.free_symbols
    yield
    if node and own and sdfg.parent is not None and node in sdfg.parent:
        _leave_unassigned(sdfg, (own & sdfg.free_symbols) - node.symbol_mapping.keys())


@contextmanager
def keeping_calls(sdfg: SDFG) -> Iterator[None]:
    """Around a change that may remove uses and assignments. A call that worked before it still does, as it did."""
    with ExitStack() as stack:
        if sdfg.parent is None:
            stack.enter_context(_keeping_arguments(sdfg))
        for graph in sdfg.all_sdfgs_recursive():
            pin_lifetimes(graph)
            stack.enter_context(keeping_symbols_inside(graph))
        yield


@contextmanager
def _keeping_arguments(sdfg: SDFG) -> Iterator[None]:
    arguments, declared = [name for name in sdfg.arglist() if not is_result(name)], set(sdfg.symbols)
    assigned = set[str]().union(*map(assigned_symbols, sdfg.all_sdfgs_recursive()))
    yield
    now = sdfg.arglist()
    _leave_unassigned(sdfg, assigned & (now.keys() - set(arguments)))  # only dead code assigned them
    if (forgotten := sorted(declared - sdfg.symbols.keys())) or not now.keys() >= set(arguments):
        sdfg.arg_names = list(dict.fromkeys([*(sdfg.arg_names or arguments), *forgotten]))
