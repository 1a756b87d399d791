"""Variations on the arguments of `numpy_cases`, and a strict comparison with NumPy: signs of zeros and strides too."""

import itertools

import numpy as np
from jit_support import arrays_in, outcome


def _with_gaps(array, order):
    wide = np.zeros([2 * size for size in array.shape], array.dtype, order)[(slice(None, None, 2),) * array.ndim]
    wide[...] = array
    return wide


def _permuted(array, turns):
    axes = np.roll(np.arange(array.ndim), turns)
    return array.transpose(axes).copy().transpose(np.argsort(axes))


LAYOUTS = {
    "C": lambda array: array.copy("C"),
    "Fortran": lambda array: array.copy("F"),
    "strided": lambda array: _with_gaps(array, "C"),
    "reversed": lambda array: np.flip(np.flip(array).copy("C")),
    "permuted": lambda array: _permuted(array, 1),
    "strided Fortran": lambda array: _with_gaps(array, "F"),
    "permuted back": lambda array: _permuted(array, -1),
    "broadcast": lambda array: np.broadcast_to(array[:1].copy("F"), array.shape) if array.ndim > 1 else array.copy(),
}


_EXCEPTIONS = (TypeError, ValueError, IndexError, ArithmeticError, MemoryError, AttributeError)
KINDS = ("zeros", "non-finite", "extremes")


def special_values(dtype, kinds=KINDS):
    """Of one type. The kinds are those of floats."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        return np.array([low, low + 1, high - 1, high, 0, 1, 2, 3, bits - 1, bits, *[-1, -2] * (low < 0)], dtype)
    limits = np.finfo(dtype)
    sizes = {
        "zeros": [0, 0, 0.5, 1, 2, 2.5, 3],
        "non-finite": [np.nan, np.inf, np.inf, 0, 1],
        "extremes": [limits.max, limits.tiny, limits.smallest_subnormal, limits.eps, 2 * limits.max ** (1 / 3), 1],
    }
    real = np.array([sign * size for kind in kinds for size in sizes[kind] for sign in (1, -1)], limits.dtype)
    if dtype.kind == "f":
        return real
    return np.array(list(itertools.product(real, real)), limits.dtype).view(dtype)[:, 0]


def _strides(array):
    return [stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1 and array.size]


def mismatches(found, wanted, signed_zeros=True, scale=0.0):
    """Where two arrays of one type differ by more than rounding, relative to each element or to `scale`."""
    if wanted.dtype.kind not in "fc":
        return found != wanted
    limits, wrong = np.finfo(wanted.dtype), np.zeros(wanted.shape, bool)
    with np.errstate(all="ignore"):
        parts = [(found.real, wanted.real), *[(found.imag, wanted.imag)] * (wanted.dtype.kind == "c")]
        size = np.max([np.where(np.isfinite(theirs), abs(theirs), 0) for _, theirs in parts], axis=0)
        room = 300 * limits.eps * np.maximum(size, scale) + 2 * limits.smallest_subnormal
        for ours, theirs in parts:
            wrong |= ~((abs(ours - theirs) <= room) | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))
            wrong |= (ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs)) & signed_zeros
    return wrong


def difference(found, wanted, strides=True, **leeway):
    """The first way in which a result is not NumPy's, in words. Empty if there is none."""
    if type(found) is not type(wanted):
        return f"a {type(found).__name__} for a {type(wanted).__name__}"
    if isinstance(wanted, tuple | list):
        if len(found) != len(wanted):
            return f"{len(found)} items for {len(wanted)}"
        return next(
            filter(None, (difference(*pair, strides, **leeway) for pair in zip(found, wanted, strict=True))), ""
        )
    ours, theirs = np.asarray(found), np.asarray(wanted)
    for what, read in (("dtype", lambda a: a.dtype), ("shape", np.shape), ("strides", _strides))[: 2 + strides]:
        if read(ours) != read(theirs):
            return f"the {what} {read(ours)} for {read(theirs)}"
    if (wrong := mismatches(ours, theirs, **leeway)).any():
        return f"the values {ours[wrong][:3]} for {theirs[wrong][:3]}"
    return ""


def _is_like(error, expected):
    """Whether it is the built-in exception that NumPy's is, or derives from."""
    return isinstance(error, tuple(kind for kind in _EXCEPTIONS if isinstance(expected, kind)))


def disagreement(jitted, make_arguments, **leeway):
    """Between a call and NumPy's: in the result, the error, the arguments afterwards, or what shares memory."""
    ours, theirs = make_arguments(), make_arguments()
    wanted, expected = outcome(jitted.py_func, theirs)
    try:
        found, error = outcome(jitted, ours)
    except NotImplementedError as refusal:
        return "" if expected else f"refused: {refusal}"
    if error or expected:
        return "" if _is_like(error, expected) else f"raised {error!r} where NumPy raised {expected!r}"
    if problem := difference(found, wanted, **leeway):
        return problem
    if problem := difference(arrays_in(ours), arrays_in(theirs), **leeway):
        return f"in the arguments, {problem}"
    shared = [
        [np.shares_memory(*pair) for pair in itertools.combinations(arrays_in(both), 2)]
        for both in ((found, ours), (wanted, theirs))
    ]
    return "" if shared[0] == shared[1] else "other arrays share memory"
