"""Loops that are rewritten so that they vectorise keep NumPy's results."""

import math

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df

SPECIAL = [0.0, -0.0, 1, -1, 2, 0.5, np.inf, -np.inf, np.nan, 1e-310, 1e-40, 89, -104, 710, -745, 1e22]
UNARY = "exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
BINARY = "pow hypot atan2"


def row_by_row(formulas, dtype, inputs):
    """A program that sets row n of Y to formula n, each in a loop of its own."""
    sdfg, state = graph(A=(["N"], dtype), B=(["N"], dtype), Y=([len(formulas), "N"], dtype)), None
    for row, formula in enumerate(formulas):
        state = sdfg.add_state_after(state) if state else sdfg.add_state()
        mapped(state, {"i": "0:N"}, inputs, f"y = {formula}", {"y": f"Y[{row}, i]"})
    return sdfg.compile()


def results(formulas, a, b):
    rows = np.zeros((len(formulas), len(a)), a.dtype)
    row_by_row(formulas, a.dtype, {"a": "A[i]", "b": "B[i]"})(A=a, B=b, Y=rows)
    return rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_library_functions(dtype):
    values = np.array([*SPECIAL, *np.random.default_rng(0).uniform(-3, 3, 40)], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    calls = dict.fromkeys(UNARY.split(), (a,)) | dict.fromkeys(BINARY.split(), (a, b))
    rows = results([f"math.{name}({', '.join('ab'[: len(args)])})" for name, args in calls.items()], a, b)
    limits = np.finfo(dtype)
    for (name, args), row in zip(calls.items(), rows, strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*args)
        np.testing.assert_allclose(row, expected, 8 * limits.eps, 4 * limits.smallest_subnormal, err_msg=name)


def test_sines_never_pass_one():
    near_peak = np.linspace(math.pi / 2 - 1e-3, math.pi / 2 + 1e-3, 20_000, dtype=np.float32)
    assert np.abs(results(["math.sin(a)", "math.sin(-a)", "math.cos(2 * a)"], near_peak, near_peak)).max() == 1


def test_powers_and_logarithms_hit_whole_numbers():
    exponents = np.tile(np.arange(16.0), 4)
    rows = results(["10.0 ** b", "math.log10(a)", "math.log2(2.0 ** b)"], 10**exponents, exponents)
    np.testing.assert_array_equal(rows, [10**exponents, exponents, exponents])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_floor_division_and_remainder(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, limits.max, *range(-9, 10)], dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values[values != 0]))
    divisors = {"b": b, **{f"({n})": dtype(n) for n in (1, 2, 3, 8, 64, -1, -2, -7)}}
    rows = results([f"a {sign} {text}" for text in divisors for sign in ("//", "%")], a, b)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(rows, [row for divisor in divisors.values() for row in np.divmod(a, divisor)])


INDICES = {
    "(i + 1) % N": lambda i, n, k: (i + 1) % n,
    "(i - K) % N": lambda i, n, k: (i - k) % n,
    "(K - i) % N": lambda i, n, k: (k - i) % n,
    "(i + K) % 32 % N": lambda i, n, k: (i + k) % 32 % n,
    "(i + K % N) % N": lambda i, n, k: (i + k) % n,
    "max(0, min(i + K, N - 1))": lambda i, n, k: np.clip(i + k, 0, n - 1),
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("schedule", [df.ScheduleType.Sequential, df.ScheduleType.CPU_Multicore])
def test_wrapped_and_clamped_indices(index, schedule):
    sdfg = graph(symbols=["K"], A=(["N"], df.float64), Y=(["N"], df.float64))
    inputs = {"a": f"A[{index}]", "b": "A[(i - 2) % N]", "old": "Y[i]"}
    mapped(sdfg.add_state(), {"i": "0:N"}, inputs, "y = old + a + 1000 * b", {"y": "Y[i]"}, schedule=schedule)
    program = sdfg.compile()
    for n in (0, 1, 2, 3, 40, 101):
        for k in (-200, -40, -3, 0, 1, 39, 40, 500):
            values, result = np.arange(1.0, n + 1), np.zeros(n)
            program(A=values, Y=result, K=k)
            expected = values[INDICES[index](np.arange(n), n, k)] + 1000 * np.roll(values, 2)
            np.testing.assert_array_equal(result, expected, err_msg=f"N={n}, K={k}")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    ("code", "reference"),
    [("a / b", np.divide), ("abs(a)", lambda a, _: np.abs(a)), ("np.exp(a)", lambda a, _: np.exp(a))],
)
def test_complex_functions_at_the_edges(code, reference, dtype):
    limits = np.finfo(dtype)
    edges = [0.0, -0.0, 1.5, -3.0, limits.tiny, limits.max / 4, np.log(limits.max) + 0.2, np.inf, -np.inf, np.nan]
    numbers = np.array([complex(real, imaginary) for real in edges for imaginary in edges], dtype)
    a, b = np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))
    sdfg = graph(**dict.fromkeys("ABC", (["N"], df.typeclass(dtype))))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]", "b": "B[i]"}, f"c = {code}", {"c": "C[i]"})
    sdfg(A=a, B=b, C=(c := np.zeros_like(a)))
    with np.errstate(all="ignore"):
        expected = reference(a, b)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(
            part(c), part(expected), rtol=20 * limits.eps, atol=20 * limits.eps * (code == "a / b")
        )


def test_integers_become_the_nearest_floats():
    a = np.array([0, -1, 2**31, -(2**32), 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63), 123456789012345678] * 4)
    sdfg = graph(A=(["N"], df.int64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, "b = a", {"b": "B[i]"})
    sdfg(A=a, B=(b := np.zeros(len(a))))
    assert np.array_equal(b, a.astype(float))


@pytest.mark.parametrize("exponent", [1.5, -0.5, -1.5, -2.0, -3.0])
def test_powers_that_need_no_library(exponent):
    a = np.array([0.0, -0.0, 2.5, -2.5, 1e-90, 1e90, np.inf, -np.inf, np.nan])
    sdfg = graph(A=(["N"], df.float64), B=(["N"], df.float64))
    mapped(sdfg.add_state(), {"i": "0:N"}, {"a": "A[i]"}, f"b = a ** {exponent}", {"b": "B[i]"})
    sdfg(A=a, B=(b := np.zeros(len(a))))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(b, a**exponent, rtol=1e-15)
