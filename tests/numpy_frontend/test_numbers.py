"""Python's numbers mean under `jit` what they mean in Python, whichever path a run takes."""

import itertools
import math

import numpy as np
import pytest
from jit_support import assert_program_agrees, outcome, without_compiler  # noqa: F401
from numpy_support import defined

import dataflow
from dataflow.numpy_frontend import translation

SIZES = ((5, 7), (4, 4), (1, 1), (2, 0))
ADDED = "t = 0 ; for v in {}: ; >if v > 1: ; >>t += v ; "

MIXED = [
    "return min(abs(ints[0]) + 200000, 100000) * 100000, max(ints[0], 0), min(ints[0], longs[0], n), max(x, a[0], 0)",
    "return 2**53 + 1 if a[0] > 0 else 0.5, 2**53 + 1 if a[0] < 0 else 0.5, (n if a[0] > 0 else x) // 1",
    ADDED.format("longs") + "return 7 // t",
    ADDED.format("a") + "return t, -t, t * 2, t / 2, t > 0, t ** 2, abs(t), int(t), float(t), type(t) is int, not t",
    ADDED.format("a") + "return 1 / t",
    ADDED.format("a") + "return a * t, ints + t, np.full(2, t), np.array([t, t]), np.array([t, x]), np.sqrt(t)",
    ADDED.format("a") + "single *= t ; longs[:] = t ; b[:] = t ; ints[ints > 0] = t ; return single * t, math.exp(t)",
    ADDED.format("single") + "return t, t * 0.1, t + np.float64(0.1), np.where(a > 0, t, single), np.maximum(t, 1)",
    ADDED.format("ints") + "return (t + 1) * 2**20 * 2**20, a[:t], np.zeros(t)",
    ADDED.format("longs") + "return sum(i for i in range(t)), np.arange(t), a[t % 2 :], t in longs, divmod(t, 3)",
    ADDED.format("a") + "w = [t, 1] ; w.append(t) ; d = {'t': t} ; return w, d['t'], sum(w), max(w), a[:2] + [t, t]",
    ADDED.format("a") + "return a[t]",
    ADDED.format("z.real") + "return round(t), t.real, complex(t, 1), t * 1j, isinstance(t, float), t or None",
    "t = 0 ; for v in a: ; >t += v ; return t",
    "t = 0.1 ; for v in single: ; >if v > 1: ; >>t = v ; return t, t * 3, t == 0.1",
    "t = x ; for v in a: ; >if v > 1: ; >>t = t * 0.5 + v ; return t, round(np.float64(t), 2), single + t",
    "t = 2**40 * n ; for v in ints: ; >if v > 7: ; >>t = v ; return t, t + 1, t * 0.5",
    "t = 2**40 * n ; for v in ints: ; >if v > 7: ; >>t = v ; return t + np.int32(1)",
    "t = 0 ; for row in A: ; >for v in row: ; >>t = max(t, v) ; >t = t * 2 ; return t",
    "p = q = r = s = t = u = 0 ; for v in a: ; >if v > 1: ; >>p += v ; >>q += v ; >if v < -1: ; >>r += v ; >>s -= v ; "
    ">if v > 0: ; >>t += v ; >else: ; >>u += v ; return p, q, r + s, np.array([p, q, r, s, t, u])",
    "lo, hi = 0, abs(longs).sum() ; while lo < hi: ; >mid = (lo + hi) // 2 ; >if mid * mid < 20: ; >>lo = mid + 1 ; "
    ">else: ; >>hi = mid ; return lo, hi",
    "p, q = 0, 1.0 ; for v in a: ; >p, q = q, p + v if v > 0 else p ; return p, q",
    "found = False ; for v in a: ; >found = found or v > 1 ; return found, ~found, found + found",
    "e = 1.0 ; while e > x / n: ; >a /= 2 ; >e = abs(a).sum() ; return e",
    "return sum(a), sum(a[a > 1]), sum(ints[ints > 7], 0.5), sum(A[short > 1])",
]  # fmt: skip

LISTS = [
    "w = [] ; for v in ints: ; >if v > 7: ; >>w.append(v) ; return [2 * v for v in np.array(w)]",
    "w = [[0 if i == j else A[i, j] for j in range(len(a))] for i in range(len(A))] ; return w, np.array(w), w[0][1:]",
    "w = [[max(0, v * i) for v in single] for i in range(12)] ; return np.array(w)",
    "w = [max(0, single[0] * (i + 1)) for i in range(14)] ; return np.array(w), np.array([max(0, ints[0]), *w])",
    "u, w = [], [] ; for i in range(len(a)): ; >u.append(A * i) ; >w.append(i) ; return np.array(u), np.array(w)",
    "w, last = [], None ; for v in ints: ; >if last is not None: ; >>w.append(v) ; >last = v ; return np.array(w)",
    "w = [] ; for v in ints: ; >b[0] = np.array(w).itemsize ; >w.append(v)",
    ADDED.format("a") + "return round(t / (n + 1), 2), round(t, 1), round(n, 3)",
    "w = [max(0, v) for v in a] ; return w, np.array(w), sum(w), w[1:], list(w), any(w), np.sum(w)",
    "w = [max(0, v) for v in single] ; return np.array(w), max(w), w[0]",
    "w = [0] * 40 ; for i in range(len(a)): ; >if a[i] > 1: ; >>w[i] = a[i] ; return w, np.array(w), 1 / w[0]",
    "w = [0] * 40 ; for i in range(len(a)): ; >w[i + 1] = w[i] + longs[i] ; return w, b[:1] * w[-1]",
    "w = [0] ; for v in a: ; >if v > 1: ; >>w.append(v) ; return w, np.array(w), np.mean(w), w[0]",
    "w = [] ; t = 0 ; for v in a: ; >t += v if v > 1 else 0 ; >w.append(t) ; return w, np.array(w)",
    "w = [] ; for v in ints: ; >if v > 7: ; >>w.append(v) ; return np.array(w), np.array(w, int), np.sum(w), sum(w)",
    "w = [] ; for row in A: ; >if row.sum() > 2: ; >>w.append(row * 2) ; return np.array(w), np.sum(w), len(w)",
    "w = [] ; for row in A: ; >if row.sum() > 2: ; >>w.append(row * 2) ; return np.stack(w)",
    "w = [] ; for i in range(len(a)): ; >if a[i] > 1: ; >>w.append(i) ; return a[w], a[np.array(w)]",
    "w = [0] * n ; w[:1] = [] ; return np.array([100.] * 20 + [.01] * 20), [1] + w + [2.0] * 17, w * 2",
]

SEARCHES = [
    "return any(a[i] > -9 for i in range(50)), all(a[i] > 9 for i in range(50))",
    "return any(a[i] > 9 for i in range(50))",
    "return any(v > 0 for row in A if row.sum() > 0 for v in row), all(a > 0 for a in a), all(v for v in a.flat)",
    "return any(1 / v for v in (x, 0)), all(map(lambda i: a[i] > 9, (0, 99))), any([a[:1] > -9, a])",
    "for i in range(len(A)): ; >if all(A[i, j] < x for j in range(len(a))) or any(v > 1 for v in A[i]): ; >>A[i] = i",
]

STORES = [
    "p = 2**63 - 1 - n ; return len(range(p - 9, p, 2)), [i for i in range(p, p + n)], [*reversed(range(-p, 3 - p))]",
    "p = 2**62 + n ; return sum(1 for i in range(-p, p, 2**61)), a[-p:p:p], a[p:-p:-p], list(enumerate((1, 2), p))",
    "return len(range(-(2**62) - n - 1, 2**62 + n))",
    "a.flat[::4] += 1 ; F.flat[1::2] *= 2 ; A.flat[:] = [1, 2] ; B.flat[:3] = np.arange(9) ; b.flat[::2] = a[:0]",
    "A.flat[idx % 2] += 1 ; B.flat[::-1] = B.copy() ; ints.flat[:] = a * 9",
    "at = np.array([0, 2], np.uint64) ; A[1, at - 1] = -7 ; return a[at - 1]",
    "return a[np.uint64(longs[0] * 0) - np.uint64(1) :], a[: 10**30], a[-(10**30) :: 2**63 - 1], a[:: -(2**63)]",
    "return a[2**64]",
    "return a[idx + 9][:0]",
    "u = A.copy() if a[0] > 0 else F * 1 ; v = F * 1 if a[0] > 0 else A + 1 ; "
    "u.ravel()[:1] = v.ravel()[:1] = 9 ; return u, v",
    "u = A * 1 ; for i in range(n): ; >u = F * i ; u.ravel()[:1] = 9 ; return u",
    "u = B ; if a[0] > -9: ; >v = A * 2 ; >u = v[:, 1:] ; u.ravel()[:1] = 9 ; return u",
    "for v in ints * (x if a[0] > 0 else n): ; >if v > 5: ; >>break ; >b[0] += v ; return (a if b[0] else ints).sum()",
]


@pytest.mark.parametrize("text", MIXED + LISTS + SEARCHES + STORES)
@pytest.mark.usefixtures("without_compiler")
def test_translation(text):
    assert_program_agrees(text, SIZES)


@pytest.mark.parametrize("text", [MIXED[3], MIXED[19], LISTS[0], SEARCHES[0]])
def test_compiled(text):
    assert_program_agrees(text, SIZES[:2])


@pytest.mark.parametrize("statement", ["a[at] = 5", "a[at] += 1", "np.add.at(a, at, 1)", "a[:] = a[at]", "a += b[at]"])
def test_an_assignment_that_fails_writes_nothing(statement):
    with pytest.raises(IndexError):
        dataflow.jit(defined(f"def program(a, b, at):\n    {statement}"))(
            a := np.arange(3.0), a + 1, np.array([1, 0, 3])
        )
    assert a.tolist() == [0, 1, 2]


INTEGERS = [0, 1, -1, 3, 2**53 + 1, -(2**53) - 3, 10**18 + 7, 2**62, 2**63 - 1, -(2**63), 3037000500]
FLOATS = [0.0, -0.0, 0.5, -2.0, 3.0, 2.0**53, 2.0**63, -(2.0**63), 1e200, 1e-200, 800.0, math.inf, -math.inf, math.nan]
NEAR_TIES = [2.675, -0.05, -0.004, 1e15 + 0.375, *(n / 2000 for n in range(200))]
COMPLEX = [complex(p, q) for p in (0, 1, 800, 1.7e308, math.inf, -math.inf) for q in (0, 1, 800, math.inf)]


def assert_as_in_python(text, *columns):
    """To the last bit for integers, which raise if they outgrow 64 bits."""
    function = defined(f"import cmath, math\ndef program({', '.join('pq'[: len(columns)])}):\n    return {text}")
    jitted = dataflow.jit(function)
    for values in itertools.product(*columns):
        (found, error), (wanted, expected) = outcome(jitted, values), outcome(function, values)
        if type(wanted) is int and not -(2**63) <= wanted < 2**63:
            expected = OverflowError()
        if isinstance(wanted, complex) and complex not in map(type, values):
            expected = ValueError()
        assert type(error) is type(expected), (values, error, wanted)
        if error is None and (int in map(type, values) or not math.isfinite(abs(wanted / 2))):
            assert repr(found) == repr(wanted) or isinstance(wanted, complex), values
        elif error is None:
            assert found == pytest.approx(wanted, rel=1e-12, abs=0), values


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        *((text, (INTEGERS, INTEGERS)) for text in ("p + q", "p - q", "p * q", "p // q", "p / q", "p % q")),
        *((text, (INTEGERS,)) for text in ("-p", "abs(p)", "p ** 2", "p << 1", "p / 3", "p == 2.0**53", "10**18 / p")),
        *((text, (INTEGERS, FLOATS)) for text in ("p == q", "p < q", "q <= p", "max(p, q)")),
        *((f"p ** {power}", (FLOATS,)) for power in (2, 3, -2, 0.5, 1.5, -1)),
        *((f"math.{name}(p)", (FLOATS,)) for name in ("sin", "sqrt", "log", "exp", "gamma", "acos")),
        *((text, (FLOATS[:-2], FLOATS)) for text in ("p ** q", "math.pow(p, q)", "math.log(p, q)")),
        *((f"cmath.{name}(p)", (COMPLEX,)) for name in ("exp", "log", "sin", "cos", "tan", "sqrt")),
        *((f"math.pow(p, {power})", (FLOATS,)) for power in (0.5, -0.5, 1.5)),
        *((f"pow(p, {power}, q)", (INTEGERS, INTEGERS[:-2])) for power in (0, 2, -3)),
        ("pow(p, q, 7)", (INTEGERS[:5], [*INTEGERS[:5], 0.5])),
        ("p < 2**53 + 1", (FLOATS,)),
        ("round(p, q)", (FLOATS + NEAR_TIES, [0, 2, 3, 22])),
    ],
)  # fmt: skip
@pytest.mark.usefixtures("without_compiler")
def test_extreme_numbers(text, columns):
    assert_as_in_python(text, *columns)


@pytest.mark.parametrize("text", ["p / q", "p * q", "p + q", "p < float(q)"])
def test_extreme_integers_compiled(text):
    assert_as_in_python(text, INTEGERS[3:], INTEGERS[4:])


def test_a_graph_has_one_type_for_a_total():
    function = defined("def program(a):\n    t = 0.0\n    for v in a:\n        t += v\n    return np.sqrt(t)")
    found = dataflow.jit(function).to_sdfg(np.ones(3, np.float32))(np.ones(4, np.float32))
    np.testing.assert_array_equal(found, np.float32([2]), strict=True)


@pytest.mark.usefixtures("without_compiler")
@pytest.mark.parametrize(
    "step",
    [
        "for axis in range(2): ; >x += A.sum(axis=axis)[0] ; ",
        "w = [x] ; for axis in range(2): ; >w.insert(0, axis) ; x += w[0] ; ",
        "b = a * 2 + bump(a) ; ",
        "w = [0] * 20 ; w[1] = None ; ",
        "x += len([(v, v) for v in a]) ; ",
        "w = [] ; pairs = zip(a, b) ; for p, q in pairs: ; >w.append(p * q) ; x += len(w) ; ",
        "c = a * 1 ; v = [] ; c[0] = 2 ; u = [] ; for i in range(n): ; >u.append(c) ; >v.append(i) ; x += len(u) ; ",
    ],
)
def test_many_revised_decisions_need_two_walks(step, monkeypatch):
    monkeypatch.setattr(translation, "_MOST_WALKS", 2)
    bump = "def bump(u): ; >u += 1 ; >return 1 ; "
    assert_program_agrees(bump + step * 4 + "return x, b", SIZES[2:3])
