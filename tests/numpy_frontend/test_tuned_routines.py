"""Large sorts reach NumPy and large factorisations LAPACK. Small ones stay in loops."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

import dataflow
from codegen import callbacks, routines

rng = np.random.default_rng(0)


@pytest.fixture
def python_calls(monkeypatch):
    made, call = [], callbacks.call
    monkeypatch.setattr(callbacks, "call", lambda *arguments: made.append(arguments[0]) or call(*arguments))
    return made


def test_sorts_give_numpys_own_results(python_calls):
    @dataflow.jit
    def sorts(a):
        medians = np.empty(a.shape[0])
        for row in range(a.shape[0]):
            medians[row] = np.sort(a[row] * 2)[a.shape[1] // 2]
        return medians, np.sort(a, 0), np.argsort(a[::-1, ::-1]), np.argsort(-a, None, stable=True)

    for shape, calls in (((40, 600), 43), ((4, 5), 0)):
        a = rng.random(shape)
        a[1, 2], python_calls[:] = np.nan, []
        for found, wanted in zip(sorts(a), sorts.py_func(a), strict=True):
            np.testing.assert_array_equal(found, wanted)
        assert len(python_calls) == calls


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint8])
def test_argsort_is_always_stable(dtype, python_calls):
    orders = dataflow.jit(lambda a: (np.argsort(a), a.argsort(0, kind="quicksort"), np.argsort(a[::-1], None)))
    for shape, distinct in (((40, 600), 9), ((40, 600), 2**30), ((4, 5), 3)):
        a = rng.integers(0, distinct, shape).astype(dtype)
        if dtype is np.float64:
            a[1, ::3], a[2, ::2], a[2, ::4] = np.nan, 0.0, -0.0
        for found, (keys, axis) in zip(orders(a), ((a, -1), (a, 0), (a[::-1], None)), strict=True):
            np.testing.assert_array_equal(found, np.argsort(keys, axis, stable=True))
    assert python_calls


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_factorisations_of_strided_stacks(dtype, python_calls):
    @dataflow.jit
    def factorised(a, s):
        return np.linalg.det(a), np.linalg.solve(a.mT, s[0, ::-1]), np.linalg.cholesky(s, upper=True)

    for n in (40, 3):
        a = (rng.normal(size=(3, n, n)) + (1j * rng.normal(size=(3, n, n)) if dtype is np.complex128 else 0)) / 3
        s = a @ a.mT.conj() + np.eye(n)
        for found, wanted in zip(factorised(a, s), factorised.py_func(a, s), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-12)
        assert not python_calls
        for arguments, problem in (((a * 0, s), "Singular matrix"), ((a, -s), "not positive definite")):
            with pytest.raises(LinAlgError, match=problem):
                factorised(*arguments)
        python_calls.clear()


def test_numpy_stands_in_for_a_missing_routine(monkeypatch, python_calls):
    monkeypatch.setattr(routines, "address", lambda name: 0)
    a = rng.normal(size=(30, 30))
    assert dataflow.jit(lambda x: np.linalg.det(x.T))(a) == np.linalg.det(a.T) and python_calls


def test_large_determinants_at_the_edges():
    det = dataflow.jit(lambda x: np.linalg.det(x))
    for ends in ([0.0], [-1.0], [1e200, 1e200, 1e-200, -1e-200], [1e300, -1e300], [np.nan]):
        a = np.diag([*ends, *[1.0] * (30 - len(ends))])[::-1].copy()
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(det(a), np.linalg.det(a), rtol=1e-12)


def test_a_graph_has_the_loops(python_calls):
    def ordered(a):
        return np.sort(a), np.linalg.det(a)

    a = rng.normal(size=(30, 30))
    for found, wanted in zip(dataflow.jit(ordered).to_sdfg(a)(a=a), ordered(a), strict=True):
        np.testing.assert_allclose(found, wanted)
    assert not python_calls


@pytest.mark.parametrize("length", [500, 600])
def test_a_threaded_loop_raises_the_error_of_its_first_failing_iteration(length):
    """The second thread fails at once, while the first has all its rows still to sort."""

    @dataflow.jit
    def look_up(rows, table):
        found = np.zeros(len(rows))
        for i in range(len(rows)):
            found[i] = table[np.sort(rows[i])[-1]]
        return found

    rows = np.zeros((2000, length), np.int64)
    rows[999, 3], rows[1000:, 3] = 111, 222
    for _ in range(5):
        with pytest.raises(IndexError, match="index 111 "):
            look_up(rows, np.zeros(5))
