"""Means, spreads and covariances, and the reductions that leave NaN out."""

from __future__ import annotations

from functools import partial
from typing import Any

from codegen.expr import FLOAT64, INT64, DType
from dataflow.compiler.algebra import ZERO, maximum, multiplied
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar
from dataflow.numpy_frontend.library import entries
from dataflow.numpy_frontend.library.creation import full
from dataflow.numpy_frontend.library.entries import Operand, delivered, entry, inexact, laid_out
from dataflow.numpy_frontend.library.tracing import np, result_type, traced
from dataflow.numpy_frontend.library.ufuncs import from_parts
from dataflow.numpy_frontend.operations.python_numbers import operated
from dataflow.numpy_frontend.operations.shapes import as_axis


def squared_magnitude(x: Operand) -> Operand:
    return x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2


def _count(b: Builder, a: Operand, axis: Any) -> Operand:
    return traced(b, multiplied(a.shape[one] for one in entries.as_axes(b, axis, a.ndim)))


def _divided(total: Operand, count: Operand) -> Operand:
    return (total / count.to(inexact(total.dtype).type(0).real.dtype)).to(total.dtype)


@entry(np.mean, method="mean")
def mean(
    b: Builder,
    a: Operand,
    axis: Any = None,
    dtype: DType | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Operand | None = None,
) -> Any:
    total = np.sum(a, axis, dtype or inexact(a.dtype), keepdims=keepdims, where=where)
    count = _count(b, a, axis) if where is None else np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return delivered(b, _divided(total, count), out, "mean")


def _register_spread(function: Any, finish: Any) -> None:
    @entry(function, method=function.__name__)
    def spread(
        b: Builder,
        a: Operand,
        axis: Any = None,
        dtype: DType | None = None,
        out: Any = None,
        ddof: Operand = 0,
        keepdims: bool = False,
        *,
        correction: Operand | None = None,
    ) -> Any:
        a = a.kept()
        deviations = a - np.mean(a, axis, dtype, keepdims=axis is not None)
        total = np.sum(squared_magnitude(deviations), axis, dtype, keepdims=keepdims)
        freedom = np.maximum(_count(b, a, axis).to(np.int64) - (ddof if correction is None else correction), 0)
        return delivered(b, finish(_divided(total, freedom)), out, function.__name__)


_register_spread(np.var, lambda variance: variance)
_register_spread(np.std, lambda variance: np.sqrt(variance).to(variance.dtype))


@entry(np.ptp)
def ptp(b: Builder, a: Operand, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    a = a.kept()
    return np.subtract(np.max(a, axis, out, keepdims), np.min(a, axis, keepdims=keepdims), out=out)


@entry(np.average)
def average(
    b: Builder, a: Operand, axis: Any = None, weights: Operand | None = None, *, keepdims: bool = False
) -> Operand:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    if weights.ndim == 1 < a.ndim and axis is not None:
        along = as_axis(b, axis, a.ndim)
        entries.require_shape(b, weights.array, [a.shape[along]], "'weights'")
        weights = weights[(..., *[None] * (a.ndim - 1 - along))][(*[None] * along, ...)]
    else:
        entries.require_shape(b, weights.array, a.shape, "'weights'")
    weights = weights.to(np.result_type(a.dtype, weights.dtype, inexact(a.dtype))).kept()
    scale = np.sum(weights, axis, keepdims=keepdims)
    b.require(np.all(scale != 0).condition, ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis, keepdims=keepdims) / scale


@entry(np.median)
def median(b: Builder, a: Operand, axis: int | None = None) -> Operand:
    ordered = np.moveaxis(np.sort(a, axis), axis or 0, 0).to(inexact(a.dtype))
    if not b.holds(ordered.shape[0] - 1):  # the median of nothing is NaN
        missing = [(0, maximum(0, 1 - ordered.shape[0])), *[(0, 0)] * (ordered.ndim - 1)]
        ordered = np.pad(ordered, missing, constant_values=np.nan)
    low, high, last = (ordered[at] for at in ((ordered.shape[0] - 1) // 2, ordered.shape[0] // 2, -1))
    middle = np.where(traced(b, ordered.shape[0] % 2) == 1, low + 0, (low + high + 0) / 2)
    result = laid_out(b, np.where(np.isnan(last), last, middle), partial(np.median, axis=axis), a)
    return delivered(b, result)


@entry(np.quantile)
def quantile(b: Builder, a: Operand, q: Operand, axis: int | None = None) -> Any:
    b.require(np.all((q >= 0) & (q <= 1)).condition, ValueError, "a quantile or percentile is out of range")
    ordered = np.moveaxis(np.sort(a, axis), axis or 0, 0)
    if q.dtype.kind != "f":  # 0 or 1, for which NumPy takes an element as it is
        result = np.take(ordered, q.to(INT64) * (ordered.shape[0] - 1), axis=0)
    else:
        place = q.to(q.dtype) * (ordered.shape[0] - 1)
        below = np.floor(place).to(INT64)
        low, high = ordered[below], ordered[np.minimum(below + 1, ordered.shape[0] - 1)]
        dtype = inexact(result_type(a, q))
        share = np.where(below < ordered.shape[0] - 1, place - below, place + 1)  # at the end, NumPy counts from -1
        share, rise = share[(..., *[None] * (ordered.ndim - 1))], high - low
        result = np.where(share < 0.5, low + rise * share.to(dtype), high - rise * (1 - share).to(dtype))
    result = np.where(np.isnan(ordered[-1]), ordered[-1], result)
    numpys = lambda values, shares: np.quantile(values, shares.astype(q.dtype), axis)  # noqa: E731
    return delivered(b, laid_out(b, result, numpys, a, q))


@entry(np.percentile)
def percentile(b: Builder, a: Operand, q: Operand, axis: int | None = None) -> Any:
    share = q / 100 if q.ndim else traced(b, operated(b, "divide", as_scalar(q.value), 100))
    return quantile(b, a, share, axis)


@entry(np.trapezoid)
def trapezoid(b: Builder, y: Operand, x: Operand | None = None, dx: Operand = 1.0, axis: int = -1) -> Operand:
    y, before = y.kept(), (slice(None),) * (axis := as_axis(b, axis, y.ndim))
    if x is None:
        widths = dx
    else:
        widths = np.diff(x)[(..., *[None] * (y.ndim - 1 - axis))] if x.ndim == 1 else np.diff(x, axis=axis - y.ndim)
    return np.sum(widths * (y[(*before, np.s_[1:])] + y[(*before, np.s_[:-1])]) / 2.0, axis - y.ndim)


def _without_nan(a: Operand, replacement: float) -> Operand:
    if a.dtype.kind not in "fc":
        return a
    copy = np.copy(a)
    return np.where(np.isnan(copy), replacement, copy)


@entry(np.nansum)
def nansum(b: Builder, a: Operand, axis: Any = None, dtype: DType | None = None, *, keepdims: bool = False) -> Operand:
    return np.sum(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


@entry(np.nanmean)
def nanmean(b: Builder, a: Operand, axis: Any = None, dtype: DType | None = None, *, keepdims: bool = False) -> Operand:
    total = nansum(b, a := a.kept(), axis, dtype or inexact(a.dtype), keepdims=keepdims)
    return _divided(total, np.sum(~np.isnan(np.copy(a)), axis, keepdims=keepdims))


def _register_nan_extreme(function: Any, plain: Any, neutral: float) -> None:
    @entry(function)
    def extreme(b: Builder, a: Operand, axis: Any = None, *, keepdims: bool = False) -> Any:
        result = plain(_without_nan(a := a.kept(), neutral), axis, keepdims=keepdims)
        if a.dtype.kind == "f":
            result = np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, result)
        return delivered(b, result)


_register_nan_extreme(np.nanmin, np.min, np.inf)
_register_nan_extreme(np.nanmax, np.max, -np.inf)


@entry(np.cov)
def cov(
    b: Builder,
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Operand | None = None,
    *,
    dtype: DType | None = None,
) -> Operand:
    if any(one.ndim > 2 for one in (m, y) if one is not None):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    rows = np.atleast_2d(m if rowvar else m.T)
    if b.same(rows.shape[0], 0):
        return traced(b, full(b, (ZERO, ZERO), 0, FLOAT64))
    if y is not None:
        y = np.atleast_2d(y)
        rows = np.concatenate([rows, y if rowvar or entries.is_one(b, y.shape[0]) else y.T])
    rows = rows.kept().to(dtype or result_type(rows, FLOAT64))
    centred = (rows - np.mean(rows, axis=1, keepdims=True)).kept()
    if ddof is not None and result_type(ddof, 0).kind != "u":  # NumPy's difference wraps for an unsigned one
        ddof = ddof.to(FLOAT64)
    freedom = np.maximum(_count(b, rows, 1) - (int(not bias) if ddof is None else ddof), 0)
    return np.squeeze(_divided(centred @ centred.T.conj(), freedom))


@entry(np.corrcoef)
def corrcoef(
    b: Builder, x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DType | None = None
) -> Operand:
    covariance = cov(b, x, y, rowvar, dtype=dtype).kept()
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance).real).kept()
    result = covariance / spread[:, None] / spread
    if result.dtype.kind == "c":
        return from_parts(np.clip(result.real, -1, 1), np.clip(result.imag, -1, 1))
    return np.clip(result, -1, 1)
