"""Calls that run in NumPy or SciPy themselves, with results that are inferred from trials."""

import functools

import numpy as np
import pytest
import scipy
from jit_support import arguments_for, assert_agrees, program, without_compiler  # noqa: F401
from scipy import interpolate, sparse, special

import dataflow
from dataflow.numpy_frontend import UnsupportedError

SPD = "P = S @ S.T + np.eye(len(S)) ; "
BAND = "L = scipy.sparse.diags([1.0, -4.0, 1.0], [-1, 0, 1], shape=(len(a), len(a))) ; "
CASES = [
    "return np.fft.rfft(a), np.fft.fft2(F), np.fft.irfft(z, 2 * n + 4), np.fft.fftfreq(len(a), x), np.fft.fft(a, 16)",
    "for _ in range(3): ; >A = np.fft.irfft2(np.fft.rfft2(A) * 0.5, s=A.shape) + B ; return A",
    "r = np.linalg.svd(A, full_matrices=False) ; return r.S, r, np.linalg.qr(A), np.linalg.slogdet(S)",
    "return np.linalg.eigvals(S), np.linalg.eig(S + S.T).eigenvalues, np.roots(a), np.emath.sqrt(x)",
    "w = np.linalg.eigvals(S) ; z[1] = np.nan ; return np.all(w > 0), w[0] <= 0, np.maximum(z, z[::-1]), z >= z.conj()",
    "return np.linalg.lstsq(A.T, a), np.linalg.lstsq(A.T * 0, a)[1], np.linalg.norm(A, 2), np.linalg.matrix_rank(A)",
    "return np.unique(ints, return_inverse=True), np.setdiff1d(ints, longs), np.insert(a, 1, x), np.isin(ints, idx)",
    "return np.gradient(a, np.cumsum(abs(b))), np.pad(A, 1, mode='mean'), np.nanstd(A, axis=0), a.compress(mask)",
    "np.maximum.at(z, [1, 2], 1) ; return np.sort(z), z.max(), np.sum(A, axis=idx[0] % 2), np.histogram(a, 'auto')",
    "D = scipy.sparse.csr_array(S) ; K = scipy.sparse.kron(D, D).tocsc() ; return K @ np.ones(K.shape[1])",
    "v = np.rollaxis(R, 1) ; return v, v[1:, ::-2].T, np.rollaxis(z, 0).imag[1:], np.real_if_close(a * 2 + 0j)",
    "a[0] = np.nan ; c = a * 2 ; np.nan_to_num(a, copy=False, nan=x) ; return a[0] + 1, c",
    "return scipy.linalg.blas.daxpy(a[::2], b[::2]) + 1",
    "c = a.copy() ; c.partition(1) ; np.put(b, [0], x) ; np.putmask(a, mask, 0) ; return c, np.bitwise_count(ints)",
    "return scipy.special.jv(k, A), scipy.special.expit(single), scipy.special.gammaln(n), scipy.special.erf(z)",
    "c = scipy.ndimage.gaussian_filter(A, x, output=B) ; c[0] = 1 ; return scipy.ndimage.label(A > 0)",
    SPD + "return scipy.linalg.lu_solve(scipy.linalg.lu_factor(P), short), scipy.linalg.lapack.dpotrf(P)",
    "return scipy.linalg.solve_banded((1, 1), np.array([a, b * b + 9, a]), b, overwrite_b=True).copy()",
    "return scipy.signal.convolve2d(A, B[:2, :2], 'same'), scipy.signal.find_peaks(a * 99, 9)[0], scipy.fft.dst(a)",
    "return scipy.spatial.KDTree(A * 0).query_ball_point(a * 0 + 9, 99.0), scipy.stats.rankdata(a) + 1",
    "m, c, *_ = scipy.stats.linregress(a, b) ; return m, c, scipy.stats.norm(x, 2).cdf(a) + 1, np.poly1d(a)(x)",
    "return scipy.interpolate.CubicSpline(np.arange(len(a)), a)(b), scipy.spatial.distance.cdist(A, B)",
    BAND + "f = scipy.sparse.linalg.factorized(L.tocsc()) ; for _ in range(2): ; >a = f(a) + L.T @ b ; return a",
    BAND + "M = L.tolil() ; M[0, 0] = x ; M = M.tocsr() ; M *= 2 ; return scipy.sparse.linalg.spsolve(M, a), M.shape",
]


def compiled(text):
    function = program(text)
    function.__globals__["scipy"] = scipy
    return dataflow.jit(function)


@pytest.mark.usefixtures("without_compiler")
@pytest.mark.parametrize("text", CASES)
def test_calls_agree_with_the_library(text):
    function = compiled(text)
    for sizes in ((5, 7), (6, 3)):
        assert_agrees(function, functools.partial(arguments_for, function, *sizes))


@pytest.mark.usefixtures("without_compiler")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v = np.rollaxis(A, 1) ; v[0] = 1", "may share memory"),
        ("v = np.real_if_close(z) ; z[0] = 1 ; return v + 1", "a view or a copy"),
        (BAND + "d = L.data ; L *= 2 ; return d + 1", "a view or a copy"),
        ("v = np.rollaxis(np.rollaxis(A, 1), 1) ; A[0] = 1 ; return v + 1", "a view or a copy"),
        ("C = A * 2 ; return C, np.rollaxis(C, 1)", "as a copy"),
        ("v = A.T * 2 ; for _ in range(n): ; >v = np.rollaxis(A, 1) ; return v", "as a copy"),
        ("d = scipy.sparse.coo_array((a, (ints * 0, ints * 0))).data ; a[0] = 5 ; return d + 1", "a view or a copy"),
        ("return np.squeeze(a[a > 0]) + 1", "whether an axis has the length 1"),
    ],
)
def test_what_a_copy_would_get_wrong_is_refused(text, message):
    function = compiled(text)
    with pytest.raises(UnsupportedError, match=message):
        function(*arguments_for(function))


@pytest.mark.usefixtures("without_compiler")
def test_trials_leave_the_random_stream_alone():
    function = compiled("return scipy.stats.norm.rvs(size=n)")
    np.random.seed(1)
    found = function(4)
    np.random.seed(1)
    np.testing.assert_array_equal(found, function.py_func(4))


@pytest.mark.usefixtures("without_compiler")
def test_trials_leave_no_trace(capsys):
    calls, dice = [], scipy.stats.rv_discrete(values=([0, 1], [0.5, 0.5]), seed=0)
    operator = scipy.sparse.linalg.LinearOperator((3, 3), lambda v: calls.append(v) or v, dtype=float)

    @dataflow.jit
    def run(u):
        u[:] = operator.matvec(u)
        return scipy.sparse.linalg.lsqr(np.diag(u), u, show=True)[0], dice.rvs(size=3)

    run.explain(np.ones(3))
    assert (calls, capsys.readouterr().out, dice.random_state.rand()) == ([], "", np.random.RandomState(0).rand())


def test_objects_from_outside_special_functions_and_errors_in_c():
    spline = interpolate.CubicSpline([0, 1, 2], [1, 0, 2])

    @dataflow.jit
    def march(matrix, u, steps):
        for _ in range(steps):
            u = special.j0(matrix @ u) + spline(u) / matrix.shape[0]
        return scipy.linalg.solve(np.diag(u) * steps, u), u

    for scale in (1, 2):
        matrix, u = sparse.csr_array(np.eye(12, k=1) * scale), np.linspace(0, 1, 12)
        np.testing.assert_allclose(march(matrix, u, 3), march.py_func(matrix, u, 3))
    assert sum(map(len, march._versions.values())) == 1
    kept = []
    dataflow.jit(lambda matrix: kept.append(matrix.data[2:]) or matrix.data[:2])(matrix)[:] = 7
    kept[0][:] = 7
    assert (matrix.data == 7).all()
    with pytest.raises(np.linalg.LinAlgError):
        march(matrix, u, 0)
