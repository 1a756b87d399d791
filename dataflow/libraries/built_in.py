"""What the built-in library nodes share: each is defined once, by its IR, and expanding it prints that as a graph."""

from __future__ import annotations

import copy
from typing import Any

from dataflow import data, dtypes
from dataflow.compiler.algebra import Span
from dataflow.memlet import Memlet
from dataflow.nodes import LibraryNode
from dataflow.properties import make_properties
from dataflow.sdfg.from_ir.graph import from_ir
from dataflow.sdfg.graph import MultiConnectorEdge as Edge
from dataflow.sdfg.sdfg import SDFG
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.symbolic import to_sympy
from dataflow.transformation.expansion import ExpandTransformation


class ExpandPure(ExpandTransformation):
    """Maps and tasklets that do what a built-in node does."""

    @staticmethod
    def expansion(node: Any, parent_state: SDFGState, parent_sdfg: SDFG, *args: Any, **kwargs: Any) -> SDFG:
        node.validate(parent_sdfg, parent_state)
        ins, outs = parent_state.data_edges(node)
        written = {edge.src_conn or "_out": edge for edge in outs}
        read = {_input_name(edge, written): edge for edge in ins}
        alone, twin = SDFG(node.label.replace(".", "_")), copy.deepcopy(node)
        twin.implementation = "pure"
        state = alone.add_state()
        state.add_node(twin)
        for name, edge in (read | written).items():
            alone.add_datadesc(name, window(parent_sdfg, edge.data))
        for name, edge in read.items():
            source = state.add_read(name)
            if any(_may_overlap(parent_sdfg, edge, other) for other in outs):  # inside, that would not show
                spare, _ = alone.add_temp_transient(alone.arrays[name].shape, alone.arrays[name].dtype)
                state.add_nedge(source, source := state.add_access(spare), Memlet(name))
            state.add_edge(source, None, twin, edge.dst_conn, Memlet(source.data))
        for name, edge in written.items():
            state.add_edge(twin, edge.src_conn, state.add_write(name), None, Memlet(name))
        for name in sorted(alone.free_symbols | alone.symbols.keys()):
            alone.symbols[name] = parent_sdfg.symbols.get(name, dtypes.int64)
        graph = from_ir(to_ir(alone))
        for name, edge in read.items():
            edge.dst_conn = name
        for name, edge in written.items():
            edge.src_conn = name
        node.in_connectors, node.out_connectors = list(read), list(written)
        return graph


def _input_name(edge: Edge, written: dict[str, Edge]) -> str:
    """One connector of a nested graph is one array, so an input that is named like an output gets another name."""
    name = edge.dst_conn or "_in"
    return f"{name}_in" if name in written else name


def _may_overlap(sdfg: SDFG, first: Edge, second: Edge) -> bool:
    names = {first.data.data, second.data.data}
    return len(names) == 1 or any(isinstance(sdfg.arrays[name], data.View) for name in names)


def window(sdfg: SDFG, memlet: Memlet) -> data.Array:
    """An array that lies over what a memlet covers."""
    outer = sdfg.arrays[memlet.data or ""]
    box: tuple[Span, ...] = outer.box if memlet.window is None else memlet.window.spans
    if isinstance(outer, data.Stream) or any(span.tile != 1 for span in box):
        raise NotImplementedError(f"a node that takes {memlet} cannot be expanded. Copy that to an array first.")
    strides = [stride * to_sympy(span.step) for stride, span in zip(outer.strides, box, strict=True)]
    return data.Array(outer.dtype, [to_sympy(span.size) for span in box], strides=strides)


class BuiltIn(LibraryNode):
    """The name of its implementation is a hint, such as "MKL", unless the user has registered one under it."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        make_properties(cls)
        if "implementations" not in vars(cls):
            cls.implementations = {"pure": ExpandPure}

    @property
    def needs_expansion(self) -> bool:
        return self.implementations.get(self.chosen_implementation or "", ExpandPure) is not ExpandPure

    def expand(self, sdfg: SDFG, state: SDFGState, *args: Any, **kwargs: Any) -> str:
        if self.needs_expansion:
            return super().expand(sdfg, state, *args, **kwargs)
        ExpandPure.replace(self, state, sdfg)
        return self.chosen_implementation or "pure"


ExpandPure.node_class = BuiltIn
