"""Library nodes that users define by what they expand into."""

import sys

import numpy as np
import pytest
from support import graph, interpreted, mapped

import dataflow as df
from dataflow import Memlet, library, nodes, properties
from dataflow.libraries import blas, standard
from dataflow.transformation.dataflow import MapTiling
from dataflow.transformation.transformation import ExpandTransformation


@library.node
class Scale(nodes.LibraryNode):
    implementations = {}  # noqa: RUF012
    default_implementation = None
    factor = properties.Property(dtype=float, default=2.0)

    def __init__(self, name, shift=0):
        super().__init__(name, inputs={"x"}, outputs={"y"})
        self.shift = shift


@library.register_expansion(Scale, "pure")
class AsGraph(ExpandTransformation):
    @staticmethod
    def expansion(node, state, sdfg):
        inner = graph("inner", x=(["M"], df.float64), y=(["M"], df.float64))
        mapped(inner.add_state(), {"j": "0:M"}, {"a": "x[j]"}, f"b = {node.factor} * a + {node.shift}", {"b": "y[j]"})
        return inner


@library.environment
class Negation:
    headers = ("math.h",)
    state_fields = ("double sign;",)
    init_code = "__state->sign = -1;"


@library.register_expansion(Scale, "C")
class AsTasklet(ExpandTransformation):
    environments = (Negation,)

    @staticmethod
    def expansion(node, state, sdfg):
        code = "for (int j = 0; j < M; j++) y[j] = __state->sign * x[j];"
        return nodes.Tasklet("negate", node.in_connectors, node.out_connectors, code, df.Language.CPP)


library.register_library(__name__, "example")
A = np.arange(12.0).reshape(3, 4)


def on_each_row(node, source="x", target="y"):
    sdfg = graph(A=(["N", "M"], df.float64), B=(["N", "M"], df.float64))
    state = sdfg.add_state()
    entry, exit = state.add_map("rows", {"i": "0:N"})
    state.add_memlet_path(state.add_read("A"), entry, node, dst_conn=source, memlet=Memlet("A[i, 0:M]"))
    state.add_memlet_path(node, exit, state.add_write("B"), src_conn=target, memlet=Memlet("B[i, 0:M]"))
    return sdfg, state


def result_of(sdfg, run=interpreted):
    run(sdfg, A=A, B=(result := np.zeros_like(A)), N=3, M=4)
    return result


def test_compiling_expands_a_copy_with_the_implementation_of_the_moment():
    sdfg, state = on_each_row(node := Scale("scale", shift=1))
    sdfg.validate()
    assert sdfg.apply_transformations(MapTiling) == 1
    node.implementation = "C"
    assert np.array_equal(result_of(sdfg, df.SDFG.__call__), -A)
    node.implementation = None
    with library.change_default(sys.modules[__name__], "pure"):
        assert np.array_equal(result_of(sdfg, df.SDFG.__call__), 2 * A + 1)
    assert node in state


def test_it_is_saved_with_its_attributes_and_expanded_in_place(tmp_path):
    sdfg, _ = on_each_row(node := Scale("scale", shift=5))
    node.factor, node.implementation = 3, "pure"
    sdfg.save(tmp_path / "graph.sdfg")
    loaded = df.SDFG.from_file(tmp_path / "graph.sdfg")
    loaded.expand_library_nodes()
    assert sdfg.apply_transformations(AsGraph) == 1
    for one in (sdfg, loaded):
        assert np.array_equal(result_of(one), 3 * A + 5)


def test_a_missing_or_unknown_implementation_is_named():
    sdfg, state = on_each_row(node := Scale("scale"))
    with pytest.raises(ValueError, match=r"no implementation chosen.*'pure', 'C'"):
        sdfg.compile()
    node.implementation = "fast"
    with pytest.raises(KeyError, match="unknown implementation 'fast'"):
        node.expand(sdfg, state)


def test_an_expansion_that_never_ends_is_refused():
    class Again(ExpandTransformation):
        expansion = staticmethod(lambda node, state, sdfg: Endless("again", {"x"}, {"y"}))

    class Endless(nodes.LibraryNode):
        implementations, default_implementation = {"again": Again}, "again"

    with pytest.raises(df.InvalidSDFGError, match="keeps expanding"):
        on_each_row(Endless("first", {"x"}, {"y"}))[0].expand_library_nodes()


def test_a_built_in_node_takes_an_implementation_of_the_user():
    class Mine(blas.Axpy):
        required, outputs = ("x",), ("y",)

    library.register_implementation("mine", type("Own", (AsGraph,), {}), Mine)
    sdfg, state = on_each_row(node := Mine("mine", 1))
    node.implementation, node.factor, node.shift = "mine", 4, 0
    assert node.expand(sdfg, state) == "mine"
    assert np.array_equal(result_of(sdfg), 4 * A)


def test_a_node_may_write_its_own_c():
    class Reverse(standard.CodeLibraryNode):
        def generate_code(self, inputs, outputs):
            size = inputs["x"].shape[-1]
            return f"for (int j = 0; j < {size}; j++) y[j] = x[{size} - 1 - j];"

    assert np.array_equal(result_of(on_each_row(Reverse(["x"], ["y"]))[0], df.SDFG.__call__), A[:, ::-1])
