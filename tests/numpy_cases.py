"""Expressions that use every function of the table, over the arguments below. NumPy itself says what each gives."""

import re

import numpy as np
from numpy_support import defined


def arguments():
    rng = np.random.default_rng(1)
    square = rng.standard_normal((4, 4))
    return {
        "a": rng.standard_normal((3, 4)),
        "b": np.asfortranarray(rng.standard_normal((4, 5))),
        "t": rng.standard_normal((2, 3, 4)),
        "v": rng.standard_normal(4),
        "w": rng.random(14)[::-2],
        "f": rng.standard_normal((3, 4)).astype(np.float32),
        "z": rng.standard_normal((3, 4)) + 1j * rng.standard_normal((3, 4)),
        "i": rng.integers(-9, 10, (3, 4), np.int32),
        "u": rng.integers(100, 256, (3, 4), np.uint8),
        "k": np.array([3, 0, 2, 2, 1, 3, 0]),
        "m": rng.random((3, 4)) < 0.5,
        "s": square @ square.T + np.eye(4),
        "g": np.array([[1.0, np.nan, -np.inf, 2.5], [np.inf, -0.0, 3.0, 3.0], [np.nan, 0.5, np.nan, -1.5]]),
        "e": np.empty((0, 3)),
        "h": rng.standard_normal((2, 3, 3, 3)),
        "j": rng.integers(0, 3, (2, 3, 4)),
        "c": rng.standard_normal((2, 3, 4)),
        "n": 2,
        "x": 1.5,
    }


def returning(cases, given=()):
    """A function that returns what each case gives. It takes what is `given`, then the arguments that the cases use."""
    names = [name for name in _NAMES if re.search(rf"(?<![\w.\"]){name}\b(?![\"=])", " ".join(cases))]
    body = "".join(f"    result{at} = {case}\n" for at, case in enumerate(cases))
    results = "".join(f"result{at}, " for at in range(len(cases)))
    return defined(f"def program({', '.join([*given, *names])}):\n{body}    return {results}\n"), names


_NAMES = list(arguments())


def _listed(text):
    return [case.strip() for line in text.splitlines() for case in line.split(";") if case.strip()]


_UNARY = """
    negative positive absolute abs fabs sign sqrt cbrt square reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint conj conjugate isnan isinf
    isfinite signbit logical_not deg2rad rad2deg radians degrees
"""
_BINARY = """
    add subtract multiply divide true_divide floor_divide remainder mod fmod power float_power minimum maximum fmin fmax
    hypot arctan2 copysign nextafter heaviside logaddexp logaddexp2 less less_equal greater greater_equal equal
    not_equal logical_and logical_or logical_xor
"""

CASES = {
    "creation": _listed("""
        a[np.ix_([2, 0], m[0])]; np.hanning(n + 4); np.hamming(1); np.blackman(5); np.array(a, copy=None)
        np.zeros(3); np.zeros((n, 3), dtype=np.int32); np.zeros([2, n], bool); np.zeros(()); np.zeros(a.shape, f.dtype)
        np.ones(n, "float32"); np.ones((n, 0)); np.zeros((2, 3), order="F"); np.empty((n, 3), complex).shape
        np.ndarray((n, 3), dtype=np.float32).shape; np.ndarray(n).shape; np.empty_like(i).shape; np.full((n, 2), 7)
        np.full(3, x); np.full((2, 4), v); np.full(2, x, dtype=int); np.full(2, f[0, 0]); np.zeros_like(z)
        np.ones_like(m); np.full_like(i, 2.7); np.zeros_like(a, dtype=np.uint8); np.ones_like(x)
        np.zeros_like(f, shape=(n,)); np.zeros_like(b); np.array([1, 2, 3]); np.array([[1.5, n], [x, 0]]); np.array(a)
        np.array([v, 2 * v]); np.array([1, 2], dtype=np.float32); np.array(x); np.array([]); np.array([True, 1j])
        np.array([f[0, 0], 1]); np.array(v, ndmin=2); np.asarray(a); np.asarray(i, float); np.asarray([n, 1])
        np.asanyarray(v); np.ascontiguousarray(a.T); np.asfortranarray(a); np.copy(b); a.T.copy(); a.copy(order="F")
        np.eye(3); np.eye(n, 4, k=1, dtype=int); np.eye(4, k=-n); np.identity(n); np.tri(3, 4, -1); np.arange(5)
        np.arange(n, 9, 3); np.arange(9, n, -2); np.arange(n, 0); np.arange(0, x, 0.25); np.arange(x)
        np.arange(0.1, 1, 0.1); np.arange(n, dtype=np.float32); np.arange(7, 0, -n); np.arange(i[0, 0], 12)
        np.arange(1, 4, 0.5, dtype=int); np.arange(stop=3); np.arange(2, step=0.5); np.arange(u[0, 0] // 50)
        np.linspace(0, 1, 7); np.linspace(x, -3, n + 3, endpoint=False); np.linspace(0, 1, 1); np.linspace(0, 1, 0)
        np.linspace(-3, 4, 6, dtype=int); np.linspace(0, 1, 5, retstep=True); np.linspace(f[0, 0], 2, 3)
        np.linspace(0, v, 3, axis=1); np.frexp(a); np.spacing(a); np.expm1(z); np.log1p(z); np.dsplit(a[None], [n])
        np.fft.fft(a); np.fft.ifft(z, axis=0, norm="ortho"); np.add.outer(v, v, out=np.zeros((4, 4)), where=v > 0)
        np.linspace(0, v, 3); np.linspace(0, 1j, 3); np.logspace(0, 2, 4); np.logspace(0, 2, 3, base=2)
        np.mgrid[0:n, 1:4]; np.mgrid[0:5]; np.mgrid[0:1:5j, -1:x:0.5]; np.mgrid[:n, 6:0:-2][1]; np.ogrid[0:n, 0:3]
        np.mgrid[: np.uint8(n)]; np.mgrid[: np.int16(n), :2]; np.ogrid[: np.float32(n) : 3j, :2]; np.r_[0.1:0.7:7j]
        np.transpose(v[0]); np.transpose(x); np.squeeze(v[0]); np.argsort(x); np.repeat(x, 2, 0); (z * 2).imag
        np.meshgrid(v, k); np.meshgrid(v, w, k, indexing="ij"); np.meshgrid(v, w, sparse=True); np.indices((n, 3))
        np.fromfunction(lambda p, q: p * q + 1, (n, 3)); np.fromfunction(lambda p: p % 2, (5,), dtype=np.int32)
        a.astype(np.float32); (a * 9).astype(int); i.astype(np.uint8); g.astype(bool); np.astype(m, complex)
        a.astype(float, copy=False); a[0, 0].astype(np.float32); a.fill(x); np.copyto(a, v); np.copyto(f, 0, where=m)
        np.fill_diagonal(s, 0); np.fill_diagonal(a, v[:3]); np.fill_diagonal(t[:, :2, :2], n)
    """),
    "ufuncs": [
        *(f"np.{name}({operand})" for name in _UNARY.split() for operand in "gi"),
        *(f"np.{name}(g, f)" for name in _BINARY.split()),
        *(f"np.{name}(i, k[:4])" for name in _BINARY.split()),
        *(
            f"np.{name}(z)"
            for name in _listed("abs; sign; sqrt; exp; log; log2; log10; square; reciprocal; tanh; rint")
        ),
        *_listed("""
        np.invert(u); np.bitwise_not(m); np.bitwise_and(i, 6); np.bitwise_or(m, m[0]); np.bitwise_xor(u, i)
        np.left_shift(u, 1); np.right_shift(i, n); np.gcd(i, 6); np.lcm(i, 4); np.divmod(a, x); np.modf(g)
        np.add(a, v, out=a); np.multiply(z, z, z); np.sqrt(abs(a), out=f); np.add(v[1:], v[:-1], out=v[1:])
        np.add(1, 2); np.sqrt(x); np.add(i, i, dtype=float); np.exp(a, dtype=np.float32); np.add(v, 1, out=(a,))
        np.divide(1, a, out=np.zeros_like(a), where=a > 0); np.logical_not(m, m); np.ldexp(a, i); np.exp([1, x])
        np.add.outer(v, k); np.multiply.outer(a, v); np.less.outer(v, v); np.subtract.outer(x, v); np.add.reduce(a)
        np.maximum.reduce(t, axis=(0, 2)); np.multiply.reduce(i, axis=None); np.add.reduce(u, 1)
        np.logical_or.reduce(a > 1, keepdims=True); np.bitwise_xor.reduce(u, axis=1); np.bitwise_and.reduce(i)
        np.add.accumulate(i); np.maximum.accumulate(g, axis=1); np.subtract.accumulate(v); np.subtract.reduce(a, 1)
        np.hypot.reduce(a[:1]); np.gcd.reduce(k); np.subtract.reduce(e, initial=x); np.add.reduceat(w, [0, 3, 3, 1])
        np.maximum.reduceat(a, k[1:4], axis=1); np.add.reduceat(u, [1])
        np.add.at(v, k, 1); np.add.at(v, k, w); np.maximum.at(a, (k % 3, k), w); np.add.at(a, k % 3 - 3, v)
        """),
    ],
    "elementwise": _listed("""
        np.where(m, a, 0); np.where(a, 1, 2); np.where(m, f, 0.5); np.where(m, u, 7); np.where(m[0], i, f); np.where(m)
        np.where(x > 1, 1, v); np.clip(a, -0.5, 0.5); np.clip(i, 0, None); g.clip(max=1); np.clip(u, -5, 300)
        np.clip(i, -x, x); np.clip(a, v, 1, out=a); np.clip(f, a_min=0, a_max=x); np.clip(x, 0, 1); np.clip(i, 3, 1)
        np.round(a * 9); a.round(2); np.around(f, 1); np.round(i * 7, -1); np.round(z, 1); np.round(a * 90, -1)
        np.round(i); np.real(z); np.imag(z); np.imag(a); np.angle(z); np.angle(a, deg=True); z.conj(); z.conjugate()
        np.fix(a * 3); np.isclose(g, g + 1e-9); np.isclose(g, g, equal_nan=True); np.isclose(a, 0, atol=0.5)
        np.isclose(i, 3); np.allclose(a, a + 1e-12); np.allclose(a, f); np.array_equal(a, a); np.array_equal(a, b)
        np.array_equal(a, f); np.nan_to_num(g); np.nan_to_num(g, nan=x, posinf=9); np.nan_to_num(i); np.sinc(i / 2)
        np.isposinf(g); np.isneginf(g); np.select([a > 1, a < 0], [a, i], x); np.polyval(v, a); np.polyval([1, 0, 2], n)
    """),
    "reductions": [
        *(
            f"np.{name}({operand})"
            for name in _listed("sum; prod; mean; std; var; min; max; argmin; argmax; any; all; cumsum; cumprod")
            for operand in ("g", "g, 1", "u, axis=0", "m", "f, axis=-1", "x")
        ),
        *_listed("""
        t.sum(axis=(0, -1)); t.sum((1,), keepdims=True); t.sum(()); i.sum(dtype=np.int8); f.sum(dtype=float); e.sum(0)
        np.sum(a, 0, out=v); np.sum(a, where=m); z.sum(); z.prod(0); np.sum([x, 2, n]); np.sum([v, v], axis=0); e.prod()
        np.sum(a, initial=x); t.max(axis=(1, 2), keepdims=True); np.amax(i); np.amin(i, 1); e.max(axis=1); t.min()
        e.max(initial=0); np.max(a, where=m, initial=-9); np.ptp(a, axis=0); t.mean((0, 1)); z.mean(); e.mean(0)
        np.mean(i, dtype=np.float32); a.mean(1, keepdims=True); a.std(ddof=1); z.var(0); z.std(); np.var(v, ddof=9)
        t.std(axis=(0, 2), keepdims=True); np.var(a, 0, correction=1); t.argmax(); t.argmin(1, keepdims=True)
        b.argmax(); np.argmax(a, keepdims=True); m.any(0); m.all(1, keepdims=True); e.all(); e.any(); t.cumsum(1)
        b.cumsum(); i.cumprod(1); np.cumsum(v, out=v); np.cumsum(u, dtype=np.uint8); e.cumsum(0); np.cumsum(z, 0)
        np.count_nonzero(i); np.count_nonzero(m, axis=0); np.nansum(g[::2], 1); np.nanmean(g[1:], 0); np.nanmax(g)
        np.nanmin(g[::2], axis=0); np.nanmax(i); np.average(a); np.average(a, 1, v); np.average(i, weights=u)
        np.trace(s); t.trace(); np.trace(i, 1); np.trapezoid(a, dx=x); np.trapezoid(a, v); np.median(w); np.median(a, 1)
        np.mean(a, 1, where=a < 1); x + a[0, 0].argmin(-1)
        np.median(e, 0); np.median(g, 0); np.median(i)
        """),
    ],
    "shapes": _listed("""
        np.isscalar(x); np.isscalar(v)
        np.reshape(a, (2, 6)); a.reshape(-1); a.reshape(n, -1); t.reshape([6, 4]); a.T.reshape(2, 6); b.reshape(20)
        a.reshape(4, 3, order="F"); np.reshape(x, (1, 1)); a.ravel(); np.ravel(b); a.ravel("F"); t[:, 1].flatten()
        np.transpose(t); t.transpose(1, 0, 2); t.transpose((2, 0, 1)); np.transpose(t, axes=[0, -1, 1]); v.transpose()
        np.permute_dims(t, (1, 2, 0)); np.matrix_transpose(t); t.mT; np.swapaxes(t, 0, -1); a.swapaxes(0, 1)
        np.moveaxis(t, 0, -1); np.moveaxis(t, (0, 1), (2, 0)); np.expand_dims(a, 1); np.expand_dims(v, (0, -1))
        np.squeeze(a[:1, None]); t[:, 1:2].squeeze(1); np.squeeze(a); np.broadcast_to(v, (n, 4)); np.atleast_1d(x)
        np.atleast_2d(v); np.atleast_3d(v); np.flip(t); np.flip(t, 1); np.flip(t, (0, -1)); np.flipud(a); np.fliplr(a)
        np.rot90(a); np.rot90(t, 2, (1, 2)); np.rot90(a, -1); np.diagonal(a); t.diagonal(1, 1, 2); np.diagonal(a, -1)
        np.diag(v); np.diag(v, -1); np.diag(a, 2); np.diag(a, 9); np.shape(a); np.size(t); np.size(t, 1); np.ndim(t)
        np.ndim(x); np.lib.stride_tricks.sliding_window_view(w, 3); np.lib.stride_tricks.sliding_window_view(a, (2, n))
        np.lib.stride_tricks.sliding_window_view(t, 2, axis=1); np.split(a, 2, axis=1); np.split(w, [1, 4])
        np.array_split(w, 3); np.hsplit(a, 2); np.vsplit(a, [n]); a[1:2, 2].item(); np.iscomplexobj(z); np.isrealobj(z)
    """),
    "arranging": _listed("""
        np.stack(t, -1); np.stack(v); np.vstack(t); np.vstack(a); np.hstack(t); np.hstack(a); np.dstack(a); np.dstack(t)
        np.column_stack(a); np.concatenate(t, -1); np.concatenate(t, None); np.column_stack([x, n]); np.dstack([x, n])
        np.block([[a, i], [s, s]]); np.block([v, x]); np.r_[0, f[0], 1]; np.r_[a, a]; np.r_[:n, 0:1:3j]; np.c_[v, b]
        np.delete(a, n, 1); np.delete(a, -1); v.take(k - 5, mode="wrap"); np.take(v, k - 2, mode="clip")
        np.concatenate([a, i]); np.concatenate((a, f, z), axis=-1); np.concatenate([a, v], axis=None); np.concat((v, w))
        np.concatenate(([0], k)); np.concatenate(t); np.concatenate([e, a.T]); np.concatenate([i, i], dtype=float)
        np.stack([a, f]); np.stack((v, v, v), axis=-1); np.stack([x, n]); np.hstack((v, w, x)); np.hstack([a, i])
        np.vstack([a, v]); np.vstack((v, v)); np.dstack([a, f]); np.dstack([v, v]); np.column_stack([v, b])
        np.append(v, x); np.append(a, f, axis=0); np.repeat(v, 2); a.repeat(n, axis=0); np.repeat(a, 0, 1)
        np.repeat(x, 3); np.repeat(w, k); np.repeat(a, [1, 0, 2], axis=0); np.repeat(b, n); np.tile(v, 2)
        np.tile(a, (n, 1, 2)); np.tile(a, n); np.tile(v, (0, 2)); np.roll(v, 1); np.roll(a, -n); np.roll(a, 7, axis=1)
        np.roll(e, 1, 0); np.roll(t, (1, -1), (0, 2)); np.roll(a, 1, (0, 1)); np.roll(w, n, 0); np.triu(a)
        np.triu(g, 1); np.tril(t, -1); np.tril(m, k=n); np.triu(v); np.pad(a, 1); np.pad(v, (n, 0), constant_values=x)
        np.pad(a, ((0, 1), (2, 3))); np.pad(i, 2, mode="edge"); np.pad(a, 5, "wrap"); np.pad(v, (7, 2), "reflect")
        np.pad(a, 4, "symmetric"); np.pad(a, 1, constant_values=((1, 2), (3, 4))); np.diff(v); np.diff(a, 2)
        np.diff(u, axis=0); np.diff(m); np.diff(e, axis=0); np.diff(k, prepend=0); np.gradient(w); np.gradient(i, x)
        np.gradient(a, 2.0, axis=1); np.take(v, k); a.take([0, -1], axis=1); np.take(a, 5)
        np.take_along_axis(a, k[:3, None], 1); np.kron(a, i[:2])
    """),
    "searching": _listed("""
        np.nonzero(m); i.nonzero(); np.flatnonzero(a > 0); np.argwhere(m); np.nonzero(e); np.sort(g); np.sort(a, 0)
        np.sort(i, axis=None); a.sort(); np.argsort(w); i.argsort(0, kind="stable"); np.argsort(g, stable=True)
        np.searchsorted(np.sort(w), a); np.sort(k).searchsorted(2, side="right"); np.searchsorted(np.sort(g[0]), g)
        np.digitize(a, [-1, 0, 1]); np.interp(a, np.sort(v), v); np.interp(x, [0, 1], [2, 3], right=9); np.unique(i)
        np.unravel_index(a.argmax(), a.shape); np.unravel_index(k, (2, 2)); np.triu_indices(4, 1); np.tril_indices(n)
    """),
    "products": _listed("""
        np.dot(a, b); a.dot(v); np.dot(v, b); np.dot(v, v); np.dot(x, a); np.dot(t, b); np.dot(a, t.transpose(0, 2, 1))
        np.dot(f, 2.0); np.dot(m, m.T); np.dot(u, u.T); np.dot(a, s, out=a); a @ b; v @ v; t @ v; v @ b; t @ b; i @ f.T
        t[:, None] @ t.transpose(0, 2, 1); z @ z.T; e.T @ e; a[::-1, ::2] @ b[1:3]; np.matmul(a, s, out=a); f @ f.T
        (2 * a) @ (b + 1); np.vdot(z, z); np.inner(a, f); np.vecdot(z, v); np.outer(v, w); np.outer(a, k)
        np.outer(x, v); np.tensordot(t, a); np.tensordot(t, b, 1); np.tensordot(a, t, ([1, 0], [2, 1]))
        np.tensordot(v, w, 0); np.einsum("ij,jk->ik", a, b); np.einsum("ij,jk", a, b); np.einsum("ii", s)
        np.einsum("ii->i", s); np.einsum("ji", a); np.einsum("ij->", i); np.einsum("...j,j", t, v)
        np.einsum("b...,b...->...", t, t); np.einsum("ij,jk,kl->il", a, s, b); np.einsum("i,j", v, k)
        np.einsum("ij,ij->i", z, f); np.einsum(",i", x, v); np.einsum("bij, bkj -> bik", t, t, optimize=True)
        np.einsum("ij,ij->ij", a, a[:1]); np.einsum("i,ij,j", v, s, v); np.cross(a[:, :3], v[1:]); np.convolve(w, v)
        np.convolve(v, w, "same"); np.convolve(k, k[:2], mode="valid"); np.correlate(w, v)
        np.correlate(z[0], z[1, :3], "full"); np.correlate(v, w, "same")
    """),
    "statistics": _listed("""
        np.percentile(f, 30); np.quantile(i, [0, 0.4, 1], axis=1); np.percentile(a, [25, 50], 0); np.quantile(g, 0.5)
        np.unique(i, return_counts=True)
        np.histogram(a); np.histogram(w, 3); np.histogram(a, n, range=(-1, x)); np.histogram(i, 6); np.histogram(f, 5)
        np.histogram(a, 4, weights=f); np.histogram(a, [-1, 0, 0.5, 2]); np.histogram(w, 3, density=True)
        np.histogram(e, 2); np.histogram(v * 0, 3); np.histogram(g, 2, (0, 3)); np.histogram(k, np.arange(4), weights=k)
        np.histogram(np.arange(31) / 10, 30); np.bincount(k); np.bincount(k, w); np.bincount(k, minlength=9); np.cov(a)
        np.cov(a, rowvar=False); np.cov(v); np.cov(v, v * v); np.cov(i, bias=True); np.cov(z); np.cov(f, ddof=0)
        np.corrcoef(a); np.corrcoef(b, rowvar=False); np.corrcoef(w, k); np.corrcoef(f)
    """),
    "linalg": _listed("""
        np.linalg.norm(v); np.linalg.norm(t); np.linalg.norm(z); np.linalg.norm(i, axis=1); np.linalg.norm(f, "fro")
        np.linalg.norm(v, 1); np.linalg.norm(v, np.inf); np.linalg.norm(v, -np.inf); np.linalg.norm(i[0], 0)
        np.linalg.norm(f, 3, 0, True); np.linalg.norm(a, 1); np.linalg.norm(a, np.inf); np.linalg.norm(t, axis=(1, 2))
        np.linalg.norm(t, -1, (2, 0), keepdims=True); np.linalg.norm(v, 2); np.linalg.norm(e); np.linalg.solve(s, v)
        np.linalg.solve(s, b); np.linalg.solve(z[:, :3], a); np.linalg.solve(t[:, :, 1:], a); np.linalg.inv(s)
        np.linalg.solve(f[:, :3], f); np.linalg.inv(i[:, 1:]); np.linalg.inv(t[..., :3]); np.linalg.inv(np.eye(3)[::-1])
        np.linalg.cholesky(s); np.linalg.cholesky(z @ z.T.conj()); np.linalg.cholesky(s.astype(np.float32), upper=True)
        np.linalg.cholesky(np.tril(s)); np.linalg.cholesky(t @ t.transpose(0, 2, 1)); np.linalg.det(s)
        np.linalg.det(t[..., :3]); np.linalg.det(s * 0); np.linalg.det(z[:, 1:]); np.linalg.matrix_power(s, 3)
        np.linalg.multi_dot([a, s, b]); np.linalg.multi_dot([v, s, b, b.T, v]); np.einsum("ij,kl,jl", a, s, s)
    """),
    "many axes": _listed("""
        t + c; t * a; t[:, :1] + c[:1]; t[..., None] * v; a.T[:, None] * t.T[..., 0][:, None]; np.where(j, t, c)
        -t[:, 1]; np.clip(t, c, a); np.heaviside(t, c); np.ldexp(t, j); np.lcm(j, i); np.logaddexp(t, c)
        np.isclose(t, c); t.round(1); j.round(); j.round(-1); np.select([j > 1], [t], c); np.nan_to_num(t)
        np.polyval(v, t); np.add.outer(a, t); t.round(); np.copy(t); t.copy("A"); t.copy("K"); t.astype(np.float32)
        np.zeros_like(t); np.ones_like(t, order="A"); np.array(t); np.asarray(t, complex); np.asarray(t, order="F")
        np.ascontiguousarray(t); np.array(t, ndmin=4); np.triu(t); t.imag; np.copy(np.broadcast_to(a, t.shape))
        np.broadcast_to(a.T, (2, 4, 3)) + 1; np.broadcast_to(v * 2, (3, 4)); np.sinc(t); t.reshape(4, 6).T + 1
        t.reshape(6, 4, order="F") * 2; np.arange(24).reshape(n, 3, -1).transpose(2, 0, 1) + 1; (t + 1)[:, ::2]
        (t + 1)[::-1]; (t + 1)[:, 1]; (t + 1).T; (v + 1).reshape(2, 2).T * 2; np.diagonal(h, 0, 0, 2) + 1
        np.lib.stride_tricks.sliding_window_view(t, 2, axis=1) + 1; np.diagonal(h * 2); np.flip(t * 2, 1)
        np.pad((t + 1)[:, 1:], 1); t.sum(1); h.max(1); h.sum(0, where=h[0] > 0); h.mean(2, keepdims=True); h.std(1)
        h.argmax(1); h.any(1); np.ptp(h, 1); np.subtract.reduce(h, 1); np.add.reduceat(t, [0, 2], 1); t.cumsum(0)
        np.median(h, 1); np.quantile(h, 0.3, 1); h.trace(); np.quantile(t, [0.2, 0.5], 1); np.quantile(j, 1, 1)
        np.nanmax(h, 1); np.nanmean(h, 1); np.average(t, 1, abs(c) + 1); np.trapezoid(h, axis=1)
        np.trapezoid(t, c, axis=1); np.count_nonzero(j, 1); np.linalg.norm(h, axis=1); np.gradient(t)
        np.concatenate([t, c], 1); np.concatenate([t[:1], c]); np.stack([t, c], 2); np.stack([t, t]); np.stack(h, 1)
        np.hstack(h); np.concatenate(h); np.dstack([t, c]); np.append(t, c, 2); np.block([[t, c], [c, t]]); np.r_[t, c]
        np.c_[t, c]; np.delete(t, 1, 1); np.repeat(t, 2, 1); np.repeat(t, [1, 2, 0], 1); np.tile(t, 1)
        np.tile(t, (2, 1, 1)); np.roll(t, n); np.roll(t, n, 1); np.pad(t, 1); np.diff(t, axis=1); np.diff(t, append=c)
        np.kron(t, c); np.kron(t, x); np.kron(a, v); np.take(t, k % 3, 1); np.take(v, j); np.take(t, 1, 1)
        np.take_along_axis(t, j, 1); v[j]; a[j]; a[:, j]; t[:, k % 3]; t[j % 2, :, j]; h[:, j, 1]; t[..., m[0]]
        np.sort(t, 1); np.sort(t); np.argsort(t, 0, stable=True); np.nonzero(j); np.argwhere(j)
        np.searchsorted(np.sort(v), t); np.digitize(t, [0, 1]); np.interp(t, [0, 1], v[:2]); np.meshgrid(a, v)
        np.unravel_index(j, (2, 2)); np.linspace(a, 1, 3); np.logspace(0, a, 2); h @ h; h @ v[:3]; v[:3] @ h
        np.dot(t, x); np.dot(x, j); np.inner(t, c); np.inner(x, t); np.vecdot(h, h); np.vecdot(h, h, axis=1)
        np.cross(h, h); np.dot(h, h[0]); np.cross(t, c, axis=1); np.einsum("ijk,ijk->ijk", t, c)
        np.einsum("ijk,jk->ki", t, a); np.einsum("ijk->kj", t); np.einsum("ij,jk->ki", a, b)
        np.einsum("ijk,kl->lij", t, b, optimize=True); np.einsum("ijk,ilk->ijl", t, c); np.linalg.inv(h)
        np.linalg.det(h); np.linalg.solve(h, v[:3]); np.linalg.solve(h[0], h); np.linalg.matrix_power(h, 0)
        np.linalg.cholesky(h + 9 * np.eye(3)); np.linalg.cholesky(s, upper=True); np.linalg.matrix_power(h, 5)
        np.cov(a, f)
    """),
    "overlapping out": _listed("""
        np.concatenate([v[2:], v[:2]], out=v); np.concatenate([v[:2] * 2, v[:2] + 1], out=v)
        np.stack([a[2], a[0], a[1]], out=a); np.concatenate(t[::-1], 0, out=t.reshape(6, 4)); np.stack(t[::-1], out=t)
        np.concatenate([i[0], k[:3]], out=w); np.ptp(a, 0, out=a[0]); np.sum(a, 0, out=a[1]); np.max(s, 1, out=s[0])
        np.mean(a, 0, out=a[2]); np.std(a, 0, out=a[0]); np.cumsum(v[::-1], out=v); np.take(v, k[:4], out=v)
        np.argmax(j, 0, out=j[0]); np.matmul(s, s, out=s); np.round(s, 1, out=s.T); np.einsum("ij,jk", s, s, out=s)
        np.einsum("ij->ji", s, out=s); np.outer(s[0], s[1], out=s); np.clip(s, s[0], 9, out=s.T)
        np.add.outer(s[0], s[1], out=s); np.fix(v[::-1], out=v); np.copyto(s, s.T, where=s > 0)
        np.fill_diagonal(s[::-1], s[0]); np.fill_diagonal(s[:, ::-1], s[:, 0]); np.add.at(v, k[:4], v)
        np.einsum("ij,ij->j", u, u, out=v); np.any(m, 0, out=m[0])
    """),
}

WITH_INTEGERS = _listed("""
    np.zeros(p); np.zeros((p, 4)).shape; np.ones((p, 4))[-1, -1]; np.empty((4, p), np.uint8).size
    np.full((p, p), 1)[0, 0]; np.zeros_like(v, shape=(p, 8)).size; np.eye(3, k=p); np.eye(p)[-1, -1]; np.tri(3, k=p)
    np.tri(p, 4)[:2]; np.tril(a, p); np.triu(a, p); np.diag(a, p); np.diag(v, p).shape; np.diagonal(a, p)
    np.trace(a, p); np.triu_indices(3, p); np.tril_indices(3, p); np.arange(p)[:2]; np.arange(p, 3)[:2]
    np.arange(0, 9, p); np.arange(9, 0, p); np.arange(0, p, p // 3 + 1); np.arange(p, 0, -(p // 2) - 1)
    np.arange(-(p // 2) - 5, p // 2 + 5, p // 4 + 1); np.arange(p - p // 2**61, p); np.arange(0.5, p, 2.0**61)
    np.mgrid[0:p:2**61]; np.mgrid[: p % 2**62, :4].shape; np.linspace(0, 1, p)[:2]; np.linspace(0, p, 3)
    np.logspace(0, 1, p)[:2]; np.indices((p, 4)).shape; np.hanning(p)[:2]; v.reshape(p, 4); v.reshape(p, -1)
    v.reshape(p, p, 4); e.reshape(p, 0).shape; e.reshape(0, p, p).shape; np.broadcast_to(v, (p, 4))[-1]
    np.broadcast_to(1.5, (p, p)).size; np.lib.stride_tricks.sliding_window_view(v, p); np.split(v, [p])
    np.array_split(v, [1, p]); np.rot90(a, p); np.roll(v, p); np.roll(a, p, 1); np.roll(a, (p, p), (1, 1))
    np.roll(a, (p, p)); np.tile(v, p)
    np.tile(a, (p, p)); np.pad(v, p); np.pad(a, (p, 0), "edge"); np.pad(v, (p, p), "wrap"); np.delete(v, p)
    np.take(v, p); np.take(v, [p], mode="clip"); np.take_along_axis(v, np.array([p]), 0); np.add.reduceat(v, [p])
    np.add.at(v, [p], 1); np.bincount(k, minlength=p); np.bincount(np.array([1, p])); np.histogram(v, p)
    np.histogram(k, 2, (0, p)); np.round(v, p); np.unravel_index(5, (p, 4)); np.unravel_index(p, (2**31, 2**31))
    np.unravel_index(k, (p, p)); np.ldexp(v, p); np.clip(u, p, None); np.clip(i, None, p); np.left_shift(k, p)
    np.right_shift(k, p); np.power(k, p); np.var(v, ddof=p); np.cov(a, ddof=p); a.sum(p); np.sum(k, initial=p)
    np.max(i, initial=p); np.searchsorted(i[0, :1], p); np.full(2, p, np.int32); np.lcm(k, p)
    np.expand_dims(a, p); np.pad(i, 1, constant_values=p); np.digitize(p, k[1:3]); np.linalg.matrix_power(i[:, :3], p)
""")
"""Each has an integer `p` for a size, a count, a shift or an offset."""

ERRORS = _listed("""
    np.add.reduceat(v, [4]); np.array(i, float, copy=False)
    np.zeros(-n); np.zeros(x); np.arange(0, 5, n - 2); np.linspace(0, 1, -n); np.array([v, w]); np.full(3, v)
    np.add(a, w); np.add(a, a, out=i); np.add(a, a, out=v); np.bitwise_and(a, a); np.add(u, 300); np.power(i, -n)
    np.add.at(v, k + 1, 1); a.sum(2); a.sum((0, 0)); e.max(); e.argmin(0); np.sum(a, 0, out=w); np.where(m, a)
    a.reshape(5, -1); a.reshape(n, n); t.transpose(0, 1); a.squeeze(0); np.broadcast_to(v, (3, 5)); np.split(w, 2)
    np.concatenate([a, b]); np.concatenate([a, v]); np.concatenate([]); np.stack([v, w]); np.repeat(v, -n)
    np.repeat(v, k); np.pad(v, -n); np.take(v, k + 1); a @ a; np.dot(v, w); np.matmul(x, a); a[:, :1] @ b
    np.einsum("ij,jk", a, a); np.einsum("i", a); np.einsum("ij->k", a); np.histogram(g); np.histogram(a, n - 2)
    np.histogram(a, 2, (1, 0)); np.histogram(a, v * v[::-1]); np.bincount(k - 1); np.bincount(w); np.linalg.inv(a)
    np.linalg.inv(s * 0); np.linalg.solve(s, w); np.linalg.cholesky(-s); np.linalg.inv(v); np.linalg.norm(v, "fro")
    np.copyto(i, a); np.average(v, weights=v * 0); np.unravel_index(12, a.shape); np.convolve(v, e[:, 0]); a.item()
""")
"""NumPy raises an error for each."""

REFUSED = _listed("""
    a.astype(np.float16); np.sqrt(u); np.nancumsum(a, dtype=np.float16); a.setflags(write=True)
""")
"""NumPy accepts each, and `jit` must say that it does not."""
