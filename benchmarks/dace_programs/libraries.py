"""Graphs with library nodes, and with a tasklet in C."""

import dace
import numpy as np
from dace import library, nodes, properties
from dace.libraries.blas import Dot, Gemm, Gemv, MatMul
from dace.libraries.standard import Transpose
from dace.transformation.transformation import ExpandTransformation

from dace_programs.registry import inputs_of


def blas_gemm():
    """MatMul followed by a Gemm with a transposed operand and a factor."""
    n, m, k = (dace.symbol(s) for s in "NMK")
    sdfg = dace.SDFG("blas_gemm")
    for name, shape in {"A": [n, k], "B": [k, m], "C": [n, k]}.items():
        sdfg.add_array(name, shape, dace.float64)
    sdfg.add_transient("AB", [n, m], dace.float64)
    state = sdfg.add_state()
    first, second = MatMul("first"), Gemm("second", transB=True, alpha=0.5)
    b, ab = state.add_read("B"), state.add_access("AB")
    state.add_node(first)
    state.add_node(second)
    state.add_edge(state.add_read("A"), None, first, "_a", dace.Memlet("A"))
    state.add_edge(b, None, first, "_b", dace.Memlet("B"))
    state.add_edge(first, "_c", ab, None, dace.Memlet("AB"))
    state.add_edge(ab, None, second, "_a", dace.Memlet("AB"))
    state.add_edge(b, None, second, "_b", dace.Memlet("B"))
    state.add_edge(second, "_c", state.add_write("C"), None, dace.Memlet("C"))
    return sdfg


@inputs_of(blas_gemm, small=(5, 7, 6), large=(700, 800, 750))
def _inputs(rng, n, m, k):
    return {"A": rng.random((n, k)), "B": rng.random((k, m)), "C": np.zeros((n, k)), "N": n, "M": m, "K": k}


def blas_vectors():
    """A quadratic form from Gemv and Dot."""
    n, m = dace.symbol("N"), dace.symbol("M")
    sdfg = dace.SDFG("blas_vectors")
    for name, shape in {"A": [n, m], "x": [n], "z": [m], "result": [1]}.items():
        sdfg.add_array(name, shape, dace.float64)
    sdfg.add_transient("y", [m], dace.float64)
    state = sdfg.add_state()
    gemv, dot = Gemv("gemv", transA=True, alpha=2), Dot("dot")
    dot.implementation = "pure"
    y = state.add_access("y")
    state.add_memlet_path(state.add_read("A"), gemv, dst_conn="_A", memlet=dace.Memlet("A[0:N, 0:M]"))
    state.add_memlet_path(state.add_read("x"), gemv, dst_conn="_x", memlet=dace.Memlet("x[0:N]"))
    state.add_memlet_path(gemv, y, src_conn="_y", memlet=dace.Memlet("y[0:M]"))
    state.add_memlet_path(y, dot, dst_conn="_x", memlet=dace.Memlet("y[0:M]"))
    state.add_memlet_path(state.add_read("z"), dot, dst_conn="_y", memlet=dace.Memlet("z[0:M]"))
    state.add_memlet_path(dot, state.add_write("result"), src_conn="_result", memlet=dace.Memlet("result[0]"))
    return sdfg


@inputs_of(blas_vectors, small=(6, 9), large=(5000, 6000))
def _inputs(rng, n, m):
    return {"A": rng.random((n, m)), "x": rng.random(n), "z": rng.random(m), "result": np.zeros(1), "N": n, "M": m}


def standard_nodes():
    """Reduce over a middle axis, then Transpose."""
    n, m, k = (dace.symbol(s) for s in "NMK")
    sdfg = dace.SDFG("standard_nodes")
    sdfg.add_array("A", [n, k, m], dace.float64)
    sdfg.add_array("B", [m, n], dace.float64)
    sdfg.add_transient("largest", [n, m], dace.float64)
    state = sdfg.add_state()
    reduce = state.add_reduce("lambda a, b: max(a, b)", axes=[1], identity=-1e30)
    transpose = Transpose("transpose", dace.float64)
    largest = state.add_access("largest")
    state.add_node(transpose)
    state.add_nedge(state.add_read("A"), reduce, dace.Memlet("A"))
    state.add_nedge(reduce, largest, dace.Memlet("largest"))
    state.add_edge(largest, None, transpose, "_inp", dace.Memlet("largest"))
    state.add_edge(transpose, "_out", state.add_write("B"), None, dace.Memlet("B"))
    return sdfg


@inputs_of(standard_nodes, small=(4, 6, 5), large=(800, 900, 24))
def _inputs(rng, n, m, k):
    return {"A": rng.random((n, k, m)) - 0.8, "B": np.zeros((m, n)), "N": n, "M": m, "K": k}


@library.expansion
class ExpandBlend(ExpandTransformation):
    environments = ()

    @staticmethod
    def expansion(node, parent_state, parent_sdfg):
        size = parent_state.out_edges(node)[0].data.subset.size()[0]
        sdfg = dace.SDFG("blend_expanded")
        for name in ("_x", "_y", "_z"):
            sdfg.add_array(name, [size], dace.float64)
        sdfg.add_state().add_mapped_tasklet(
            "blend",
            {"i": f"0:{size}"},
            {"x": dace.Memlet("_x[i]"), "y": dace.Memlet("_y[i]")},
            f"z = {node.weight} * x + {1 - node.weight} * y",
            {"z": dace.Memlet("_z[i]")},
            external_edges=True,
        )
        return sdfg


@library.node
class Blend(nodes.LibraryNode):
    implementations = {"pure": ExpandBlend}  # noqa: RUF012
    default_implementation = "pure"
    weight = properties.Property(dtype=float, default=0.5, desc="The share of the first input")

    def __init__(self, name, weight=0.5):
        super().__init__(name, inputs={"_x", "_y"}, outputs={"_z"})
        self.weight = weight


def user_library_node():
    """A user's library node with a property and an expansion, expanded before it is saved."""
    n = dace.symbol("N")
    sdfg = dace.SDFG("user_library_node")
    for name in "ABC":
        sdfg.add_array(name, [n], dace.float64)
    state = sdfg.add_state()
    blend = Blend("blend", weight=0.25)
    state.add_node(blend)
    state.add_edge(state.add_read("A"), None, blend, "_x", dace.Memlet("A[0:N]"))
    state.add_edge(state.add_read("B"), None, blend, "_y", dace.Memlet("B[0:N]"))
    state.add_edge(blend, "_z", state.add_write("C"), None, dace.Memlet("C[0:N]"))
    sdfg.expand_library_nodes()
    return sdfg


@inputs_of(user_library_node, small=(12,), large=(12_000_000,))
def _inputs(rng, n):
    return {"A": rng.random(n), "B": rng.random(n), "C": np.zeros(n), "N": n}


CODE = """
double sum = 0.0;
for (int k = 0; k < M; ++k) {
    sum = sum * x + c[k];
}
y = sqrt(fabs(sum));
"""


def c_tasklet():
    """A tasklet in plain C, with a pointer connector and scalar ones."""
    n, m = dace.symbol("N"), dace.symbol("M")
    sdfg = dace.SDFG("horner")
    sdfg.add_array("X", [n], dace.float64)
    sdfg.add_array("C", [m], dace.float64)
    sdfg.add_array("Y", [n], dace.float64)
    sdfg.add_state().add_mapped_tasklet(
        "horner",
        {"i": "0:N"},
        {"x": dace.Memlet("X[i]"), "c": dace.Memlet("C[0:M]")},
        CODE,
        {"y": dace.Memlet("Y[i]")},
        language=dace.Language.CPP,
        external_edges=True,
    )
    return sdfg


@inputs_of(c_tasklet, small=(10, 5), large=(2_000_000, 24), holds_c=True)
def _inputs(rng, n, m):
    return {"X": rng.random(n), "C": rng.random(m) - 0.5, "Y": np.zeros(n), "N": n, "M": m}
