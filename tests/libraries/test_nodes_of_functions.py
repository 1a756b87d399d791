"""`to_sdfg` shows products and `np.linalg` as library nodes."""

import numpy as np
import pytest
from numpy_support import defined
from support import interpreted

import dataflow as df
from dataflow.nodes import LibraryNode

RNG = np.random.default_rng(2)
A = RNG.random((3, 3)) + 3 * np.eye(3)
T = RNG.random((2, 3, 3)) + 3 * np.eye(3)


@pytest.mark.parametrize(
    ("expression", "kinds"),
    [
        ("a @ t[1] + (2 * a) @ a[:, 1]", ["MatMul", "MatMul"]),
        ("a.T @ a + a @ t[0].T", ["Gemm", "Gemm"]),
        ("a.T @ t[0, ::-1, 2] * (a[:, 0] @ a[1])", ["Gemv", "MatMul"]),
        ("a[:1] @ t[:, :, 1].T + t[:, :1] @ a[:, :2]", ["Einsum", "MatMul"]),
        ("np.einsum('bij,bkj->kib', t, t) + np.tensordot(t, t, 3)", ["Einsum", "Einsum"]),
        ("np.linalg.cholesky(a @ a.T, upper=True)", ["Cholesky", "Gemm"]),
        ("np.linalg.solve(a, a[0]) * np.linalg.det(a.T)", ["Det", "Solve"]),
        ("np.linalg.inv(t) + np.linalg.solve(a[:1, :1], a[:1])", ["Inv", "Solve"]),
    ],
)
def test_the_graph_has_nodes_and_the_same_result(expression, kinds):
    function = defined(f"def program(a, t, out):\n    out[...] = {expression}")
    expected = eval(expression, {"np": np, "a": A, "t": T})
    sdfg = df.jit(function).to_sdfg(A, T, out := np.zeros(expected.shape))
    found = [type(node).__name__ for node, _ in sdfg.all_nodes_recursive() if isinstance(node, LibraryNode)]
    assert sorted(found) == kinds
    arrays = {"a": A, "t": T, "out": out}
    sizes = {
        str(size): n for name, one in arrays.items() for size, n in zip(sdfg.arrays[name].shape, one.shape, strict=True)
    }
    interpreted(sdfg, **arrays, **sizes)
    np.testing.assert_allclose(out, expected)
