"""The built-in library nodes, against NumPy. tests/fuzz/library_nodes.py tries windows and overlaps."""

import importlib

import numpy as np
import pytest
import scipy.sparse
from support import graph, interpreted

import dataflow as df
from dataflow import Memlet
from dataflow.libraries import blas, lapack, linalg, sparse, standard
from dataflow.nodes import LibraryNode

RNG = np.random.default_rng(1)
A, B, X = RNG.random((3, 4)), RNG.random((4, 5)), RNG.random(4)
SQUARE = A @ A.T + np.eye(3)
CSR = scipy.sparse.csr_array(A * (A > 0.4))
PARTS = {"_a_rows": CSR.indptr, "_a_cols": CSR.indices, "_a_vals": CSR.data}


def around(node, inputs, result, wcr=None):
    """A graph of one node, and its arguments. The result is `out`."""
    arrays = {f"in{name}": value for name, value in inputs.items()} | {"out": np.ones_like(np.atleast_1d(result))}
    sdfg = graph(**{name: (value.shape, df.typeclass(value.dtype)) for name, value in arrays.items()})
    state = sdfg.add_state()
    state.add_node(node)
    for name in inputs:
        state.add_edge(state.add_read(f"in{name}"), None, node, name, Memlet(f"in{name}"))
    state.add_edge(node, next(iter(node.out_connectors)), state.add_write("out"), None, Memlet("out", wcr=wcr))
    return sdfg, arrays


def library_nodes(sdfg):
    return [type(node).__name__ for node, _ in sdfg.all_nodes_recursive() if isinstance(node, LibraryNode)]


CASES = [
    (blas.MatMul("outer"), {"_a": X[:, None], "_b": X[None]}, np.outer(X, X)),
    (blas.MatMul("rows"), {"_a": A[:, None], "_b": A[:, :, None]}, (A * A).sum(1)),
    (blas.Gemm("complex", alpha=1j, beta=1), {"_a": A + 1j, "_b": B, "_cin": A[:, :1]}, 1j * (A + 1j) @ B + A[:, :1]),
    (blas.Gemm("bytes", beta=0), {"_a": np.int8(A * 99), "_b": np.int8(B * 99)}, np.int32(A * 99) @ np.int32(B * 99)),
    (blas.Dot("wide", accumulator_type=df.float64), {"_x": np.float32(X), "_y": np.float32(X)}, np.float32(X @ X)),
    (linalg.Cholesky("lower"), {"_a": SQUARE}, np.linalg.cholesky(SQUARE)),
    (linalg.Cholesky("upper", lower=False), {"_a": SQUARE}, np.linalg.cholesky(SQUARE).T),
    (linalg.Solve("vector"), {"_ain": SQUARE, "_bin": X[:3]}, np.linalg.solve(SQUARE, X[:3])),
    (linalg.TensorDot("turned", [1], [0], [1, 0]), {"_left_tensor": A, "_right_tensor": B}, (A @ B).T),
    (sparse.CSRMV("vector", alpha=2, beta=3), PARTS | {"_b": X, "_cin": X[:3]}, 2 * CSR @ X + 3 * X[:3]),
    (sparse.CSRMM("matrix", transB=True), PARTS | {"_b": A}, CSR @ A.T),
]  # fmt: skip


@pytest.mark.parametrize(("node", "inputs", "expected"), CASES, ids=lambda value: getattr(value, "label", ""))
def test_it_agrees_with_numpy_after_saving_and_after_expanding(node, inputs, expected, tmp_path):
    sdfg, arrays = around(node, inputs, expected)
    node.implementation = "pure"
    sdfg.save(tmp_path / "graph.sdfg")
    loaded = df.SDFG.from_file(tmp_path / "graph.sdfg")
    sdfg.expand_library_nodes()
    assert (library_nodes(loaded), library_nodes(sdfg)) == ([type(node).__name__], [])
    for one in (loaded, sdfg):
        arrays["out"][...] = 1
        interpreted(one, **arrays)
        np.testing.assert_allclose(arrays["out"], expected, rtol=1e-6)


def test_factors_may_be_symbols_and_a_zero_beta_hides_nan():
    sdfg, arrays = around(blas.Gemm("gemm", alpha="2 * p", beta=df.symbol("q"), cin=False), {"_a": A, "_b": B}, A @ B)
    sdfg.add_symbol("p", df.float64)
    sdfg.add_symbol("q", df.float64)
    arrays["out"][...] = np.nan
    interpreted(sdfg, **arrays, p=1.5, q=0.0)
    interpreted(sdfg, **arrays, p=0.5, q=2.0)
    np.testing.assert_allclose(arrays["out"], 7 * A @ B)


def test_a_wcr_on_the_output_is_applied_once():
    sdfg, arrays = around(blas.MatMul("product"), {"_a": A, "_b": B}, A @ B, wcr="lambda a, b: a + b")
    interpreted(sdfg, **arrays)
    sdfg.expand_library_nodes()
    interpreted(sdfg, **arrays)
    np.testing.assert_allclose(arrays["out"], 1 + 2 * A @ B)


def test_factorisations_keep_lapack_and_raise_as_numpy_does():
    big = np.eye(200) * 3 + 0.01
    sdfg, arrays = around(node := linalg.Cholesky("root"), {"_a": big}, big)
    node.implementation = "MKL"
    sdfg.expand_library_nodes()
    assert "df_call_cholesky" in sdfg.generate_code()[0].code
    assert "df_call_cholesky" not in sdfg.generate_code(target="cuda")[0].code
    sdfg(**arrays)
    np.testing.assert_allclose(arrays["out"], np.linalg.cholesky(big))
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        sdfg(in_a=-big, out=arrays["out"])


@pytest.mark.parametrize(
    ("node", "inputs", "result", "message"),
    [
        (blas.MatMul("wrong"), {"_a": A, "_b": A}, A, r"'wrong'.* not aligned: 4 != 3"),
        (blas.MatMul("wrong"), {"_a": A, "_b": B}, A, r"out\[0:3, 0:4\] has the shape \(3,4\), but must have \(3,5\)"),
        (blas.Gemm("wrong"), {"_a": X, "_b": B}, X, "'_a' needs 2 dimensions"),
        (standard.Transpose("wrong"), {"_inp": A + 1j}, A.T, "its result is complex"),
    ],
)
def test_wrong_operands_are_refused(node, inputs, result, message):
    with pytest.raises(df.InvalidSDFGError, match=message):
        around(node, inputs, result)[0].validate()


def test_the_routines_of_lapack_work_together():
    arrays = {
        "A": A[:, :3].copy(),
        "S": SQUARE.copy(),
        "x": X[:3].copy(),
        "p": np.zeros(3, np.int32),
        "info": np.ones(4, np.int32),
    }
    sdfg = graph(**{name: (value.shape, df.typeclass(value.dtype)) for name, value in arrays.items()})
    state = sdfg.add_state()
    steps = [
        (lapack.Getrf("factor"), {"_xin": "A"}, {"_xout": "A", "_ipiv": "p"}),
        (lapack.Getrs("solve"), {"_a": "A", "_ipiv": "p", "_rhs_in": "x"}, {"_rhs_out": "x"}),
        (lapack.Getri("invert"), {"_xin": "A", "_ipiv": "p"}, {"_xout": "A"}),
        (lapack.Potrf("root"), {"_xin": "S"}, {"_xout": "S"}),
    ]
    for at, (node, inputs, outputs) in enumerate(steps):
        state = sdfg.add_state_after(state)
        for connector, name in inputs.items():
            state.add_edge(state.add_read(name), None, node, connector, Memlet(name))
        for connector, name in outputs.items():
            state.add_edge(node, connector, state.add_write(name), None, Memlet(name))
        state.add_edge(node, "_res", state.add_write("info"), None, Memlet(f"info[{at}]"))
    sdfg(**arrays)
    np.testing.assert_allclose(arrays["A"], np.linalg.inv(A[:, :3]))
    np.testing.assert_allclose(arrays["x"], np.linalg.solve(A[:, :3], X[:3]))
    np.testing.assert_allclose(arrays["S"], np.linalg.cholesky(SQUARE) + np.triu(SQUARE, 1))
    assert not arrays["info"].any()


@pytest.mark.parametrize(("source", "target"), [("A[1:N + 1, 0:N]", "B"), ("A", "B[1:N + 1, 0:N]")])
def test_lapack_is_given_no_window_that_is_out_of_bounds(source, target):
    sdfg = graph(A=(["N", "N"], df.float64), B=(["N", "N"], df.float64))
    state, node = sdfg.add_state(), linalg.Cholesky("root")
    state.add_edge(state.add_read("A"), None, node, "_a", Memlet(source))
    state.add_edge(node, "_b", state.add_write("B"), None, Memlet(target))
    with pytest.raises((IndexError, df.InvalidSDFGError), match="out of bounds"):
        sdfg(A=np.eye(200), B=np.eye(200))


def test_a_column_outside_the_matrix_raises():
    sdfg, arrays = around(sparse.CSRMV("product"), PARTS | {"_a_cols": CSR.indices + 9, "_b": X}, X[:3])
    with pytest.raises(IndexError, match="row 0 has the column"):
        interpreted(sdfg, **arrays)


def test_the_nodes_are_where_dace_has_them():
    assert importlib.import_module("dataflow.libraries.blas.nodes.gemm").Gemm is blas.Gemm
    assert df.libraries.standard.nodes.reduce.Reduce is df.nodes.Reduce
