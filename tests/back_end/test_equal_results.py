"""Equal inputs give equal outputs wherever they stand in an array, and products keep their order."""

import math
import shutil

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df

UNARY = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh"
FUNCTIONS = [getattr(np, name) for name in UNARY.split()]
LENGTH = 47
"""Whole vectors of every width, a half vector, and single elements."""


@pytest.fixture(params=["gcc", "clang"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CC", request.param)


def assert_rows_are_constant(function, reference, dtype, count=1):
    random = np.random.default_rng(0)
    for _ in range(40):
        values = random.random(count) + (1j * random.random(count) if np.dtype(dtype).kind == "c" else 0)
        arrays = [np.full(LENGTH, value, dtype) for value in values]
        for at, (row, expected) in enumerate(zip(function(*arrays), reference(*arrays), strict=True)):
            assert (row == row[0]).all(), at
            np.testing.assert_allclose(row, expected, rtol=0, atol=50 * np.finfo(dtype).eps * (1 + abs(expected).max()))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_library_functions(compiler, dtype):
    def everything(a, b):
        return [f(a) for f in FUNCTIONS] + [a**b, np.hypot(a, b), np.arctan2(a, b), np.sin(np.roll(a, 1))]

    assert_rows_are_constant(df.jit(everything), everything, dtype, 2)


def test_constants_are_not_worked_out_another_way(compiler):
    @df.jit
    def padded(a):
        return np.sin(np.concatenate((np.full(3, 0.64), a))), np.sin(np.full(33, 0.64)), np.sin(a[0])

    joined, alone, single = padded(np.full(LENGTH, 0.64))
    assert len({*joined, *alone, single}) == 1


def test_products_beside_sums(compiler):
    def complex_product(a, b):
        return (a * b,)

    def others(a, b):
        return a / b, np.exp(a), a * b + a

    def turned(a, b):
        points = np.empty((len(a), 2), a.dtype)
        for i in range(len(a)):
            points[i, 0], points[i, 1] = a[i] * b[i] - a[i], a[i] * b[i] + b[i]
        return points[:, 0], points[:, 1]

    for function, dtype in ((complex_product, np.complex64), (others, np.complex64), (turned, np.float32)):
        assert_rows_are_constant(df.jit(function), function, dtype, 2)


def test_multiply_adds_in_a_graph(compiler):
    sdfg = graph(**dict.fromkeys("ABY", (["N"], df.float64)))
    code = "t = a * b\ny = a * a - b * b\nif a > 0.1:\n    y += t"
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]", "b": "B[(i + 1) % N]"}, code, {"y": "Y[i]"})
    program = sdfg.compile()

    def run(a, b):
        program(A=a, B=b, Y=(y := np.zeros_like(a)))
        return (y,)

    assert_rows_are_constant(run, lambda a, b: (a * a - b * b + (a > 0.1) * a * b,), np.float64, 2)


def test_a_recurrence_keeps_pythons_functions():
    def iterate(x, count):
        for _ in range(count):
            x = 3.9 * math.sin(x) + math.exp(-x * x)
        return x

    assert df.jit(iterate)(0.3, 1000) == iterate(0.3, 1000)


def test_products_keep_their_order():
    def products(a, square):
        total = 1.0
        for value in a:
            total *= value
        return a.prod(), total, square.prod(axis=0), square.T.prod(axis=1), (a + 0j).prod()

    a = np.tile([10.0, 0.1], 400_000)
    square = np.stack([a, a[::-1]], axis=1)
    for found, expected in zip(df.jit(products)(a, square), products(a, square), strict=True):
        np.testing.assert_allclose(found, expected)
