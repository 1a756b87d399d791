"""What a store keeps: a vector's one type, a warning where a fraction is lost, and values for inactive cells."""

import warnings

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti


@pytest.mark.filterwarnings("error")
def test_a_vector_has_one_type():
    captured = ti.Vector([0, 0])
    captured[1] = 0.5
    wide = ti.Vector.field(2, ti.f64, shape=())

    @ti.func
    def with_first(v):
        v[0] = 0.75
        return v[0]

    @ti.kernel
    def firsts(n: ti.i32, big: ti.i64) -> ti.types.vector(8, ti.f64):
        v, m, w = ti.Vector([0, 0.5]), ti.Matrix([[n, 0], [0, 0.5]]), ti.Vector([n, n]) * [1, 0.5]
        v[0] = m[0, 1] = w[0] = 0.75
        counts = ti.Vector([n, big])
        counts[0] = big
        wide[None] = [2**24 + 1, 0.5]  # a list is no vector, so nothing is rounded on the way
        exact = ti.Vector([2**24 + 1, 0.5], ti.f64)
        return [v[0], m[0, 1], w[0], with_first(captured), with_first(ti.Vector([n, 0.5])), counts[0], exact[0], 0]

    assert firsts(3, 2**40).to_list() == [0.75] * 5 + [2**40, 2**24 + 1, 0]
    assert wide[None][0] == 2**24 + 1 and type(ti.Vector([0, 0.5])[0]) is float


def test_a_float_stored_in_an_integer_truncates_and_warns_once_for_each_line():
    x, items = ti.field(ti.i32, shape=2), ti.field(ti.i32)
    ti.root.dynamic(ti.i, 4).place(items)

    @ti.kernel
    def lossy(a: ti.f32, out: ti.types.ndarray()) -> ti.i32:
        total, v = 0, ti.Vector([0, 0])
        total = a
        for _ in ti.static(range(3)):
            total += a
        total /= 3
        v[x[0]] = a
        x[1] = a
        ti.atomic_max(out[0], a)
        ti.append(items.parent(), [], a)
        total += int(a) + ti.floor(a, ti.i32)
        return total + v[0] + 0.5

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert lossy(2.75, out := np.zeros(1, np.int16)) == lossy(2.75, out) == 8
    assert (x[1], out[0], items[0]) == (2, 2, 2)
    first = lossy.__wrapped__.__code__.co_firstlineno
    assert [warning.lineno - first for warning in caught] == [3, 5, 6, 7, 8, 9, 10]
    assert all(w.filename == __file__ and "truncated" in str(w.message) for w in caught)


def active(field):
    @ti.kernel
    def count() -> ti.i32:
        total = 0
        for _ in ti.grouped(field):
            total += 1
        return total

    return count()


@pytest.mark.parametrize(("kind", "cells"), [("pointer", 6), ("bitmasked", 4), ("dynamic", 6)])
def test_values_for_inactive_cells_are_stored(kind, cells):
    ti.init(async_mode=kind == "pointer")
    x, y, dense = ti.field(ti.f32), ti.field(ti.f32), ti.field(ti.f64, shape=(4, 2), offset=(5, 5))
    for field in (x, y):
        rows = ti.root.pointer(ti.i, 4)
        getattr(rows, "dense" if kind == "pointer" else kind)(ti.j, 2).place(field, offset=(-2, 0))
    x[-2, 0] = x[-2, 1] = y[1, 1] = 9
    given = np.array([[0, 0], [0, 1.5], [0, 0], [0, np.nan]])
    x.from_numpy(given)
    y.copy_from(x)
    np.testing.assert_array_equal(x.to_numpy(), given)
    np.testing.assert_array_equal(y.to_numpy(), given)
    assert active(x) == cells
    dense.from_numpy(given[::-1])
    y.copy_from(dense)
    np.testing.assert_array_equal(y.to_numpy(), given[::-1])


def test_values_that_a_coarser_field_cannot_hold_are_refused():
    fine, coarse = ti.field(ti.i32), ti.field(ti.i32)
    ti.root.pointer(ti.i, 2).place(coarse).dense(ti.i, 2).place(fine)
    coarse.from_numpy(np.array([1, 1, 2, 0]))
    with pytest.raises(ValueError, match="several values for one"):
        coarse.from_numpy(np.arange(4))
    with pytest.raises(ValueError, match="fewer elements"):
        coarse.copy_from(fine)
    fine.copy_from(coarse)
    assert fine.to_numpy().tolist() == [1, 1, 2, 2]


def test_a_product_of_floats_keeps_its_order():
    factors = ti.field(ti.f64, shape=16000)
    factors.from_numpy(np.tile([8, 0.125], 8000))

    @ti.kernel
    def product() -> ti.f64:
        found = ti.f64(1)
        for i in factors:
            ti.atomic_mul(found, factors[i])
        return found

    assert product() == 1
