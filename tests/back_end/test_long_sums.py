"""Long sums of single-precision products are about as accurate as NumPy's."""

import numpy as np
import pytest

import dataflow as df
from codegen.passes import summation


def products(a, x, cube):
    return (
        a.T @ a,
        x @ a,
        x @ x,
        a.reshape(3, -1) @ x,
        np.einsum("ijk,ijk->k", cube, cube),
        np.einsum("ijk,ijk", cube, cube),
    )


def test_millions_of_terms():
    a = np.random.default_rng(0).random((4_000_000, 3), np.float32)
    arguments = a, a[:, 0].copy(), a.reshape(2000, -1, 3)
    exact = products(*(one.astype(np.float64) for one in arguments))
    for found, expected in zip(df.jit(products)(*arguments), exact, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=4e-6)


def test_a_length_that_is_read_from_an_array():
    def prefixes(x, a, counts, out):
        for i in range(len(counts)):
            out[i] = (x[: counts[i], None] * a[: counts[i]]).sum(axis=0)

    a, counts = np.full((1_000_000, 3), 0.1, np.float32), np.array([5, 1_000_000])
    df.jit(prefixes)(np.ones(len(a), np.float32), a, counts, out := np.zeros((2, 3), np.float32))
    np.testing.assert_allclose(out[:, 0], 0.1 * counts, rtol=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_blocks_of_any_length_lose_no_term(dtype, monkeypatch):
    monkeypatch.setattr(summation, "TERMS_IN_BLOCK", 2)
    monkeypatch.setattr(summation, "_LOOPS_IN_BLOCK", 3)

    def add_up(out, a):
        for k in range(len(a) - 1, -1, -2):
            for j in range(a.shape[1]):
                out[j + 1] += a[k, j] * a[k, j]
        return a[:, 0] @ a, a @ a[0], np.einsum("ij,ij", a[:, 1:], a[:, 1:])

    compiled = df.jit(add_up)
    for shape in [(2, 2), (4, 70), (7, 129), (13, 5), (33, 200)]:
        a = np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)
        out, expected = np.ones((2, shape[1] + 2), dtype)
        for found, wanted in zip(compiled(out, a), add_up(expected, a), strict=True):
            np.testing.assert_array_equal(found, wanted)
        np.testing.assert_array_equal(out, expected)
