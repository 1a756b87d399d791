"""Integers at the ends of their types: values wrap, and no index or bound gets past a check by wrapping."""

from itertools import product

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti


@pytest.mark.parametrize(("dtype", "bits"), [(ti.i32, 32), (ti.i64, 64)])
def test_values_wrap_also_where_they_decide_or_index(dtype, bits):
    x, out, half = ti.field(ti.i32, shape=8), ti.field(ti.i64, shape=8), 2 ** (bits - 1)
    x.from_numpy(np.arange(8))

    @ti.kernel
    def compute(a: dtype, b: dtype):
        out[0] = 1 if a + 1 > a else 0
        out[1] = 1 if a // b > 0 else 0
        out[2] = 1 if abs(a) < 0 else 0
        out[3] = a * 4 // 4
        out[4] = x[(a * 3 + b) % 7]
        out[5] = x[min(max(a - b, 0), 7)]
        out[6] = x[a // b % 7]
        out[7] = x[-a // 3 % 8]

    def wrapped(number):
        return (number + half) % 2**bits - half

    for a, b in product([-half, 1 - half, -1, 3, half // 2 + 1, half - 1], repeat=2):
        compute(a, b)
        assert out.to_numpy().tolist() == [
            wrapped(a + 1) > a, wrapped(a // b) > 0, wrapped(abs(a)) < 0, wrapped(a * 4) // 4, wrapped(a * 3 + b) % 7,
            min(max(wrapped(a - b), 0), 7), wrapped(a // b) % 7, wrapped(-a) // 3 % 8,
        ]  # fmt: skip


def test_loops_at_the_ends_of_their_types():
    far = ti.field(ti.i32, shape=4, offset=2**31 - 2)

    @ti.kernel
    def counts(start: ti.i64, stop: ti.i64, step: ti.i64) -> ti.types.vector(3, ti.i64):
        found = ti.Vector.zero(ti.i64, 3)
        for _ in range(start, stop, step):
            found[0] += 1
        for _, _j in ti.ndrange((stop - 2, stop), (start, start + 3)):
            found[1] += 1
        for i in far:
            found[2] += i + far[i]
        return found

    for bounds in ((2**63 - 5, 2**63 - 1, 1), (-(2**63), 2**63 - 1, 2**62), (2**63 - 4, 2 - 2**63, -(2**63))):
        assert counts(*bounds).to_list() == [len(range(*bounds)), 6, 4 * 2**31 - 2]


@pytest.mark.parametrize("deferred", [False, True])
def test_a_bound_that_overflows_is_an_error(deferred):
    ti.init(async_mode=deferred)
    total = ti.field(ti.i64, shape=())

    @ti.kernel
    def add_up(a: ti.i32, n: ti.i32, unsigned: ti.u64, real: ti.f32):
        for i in range(a, a + n):
            total[None] += i
        for _, _j in ti.ndrange(unsigned, real):
            total[None] += 1

    add_up(2**31 - 3, 2, 3, 2.5)
    assert total[None] == 2**32 - 5 + 6
    for args in ((2**31 - 2, 3, 0, 0), (-(2**31), -1, 0, 0), (0, 0, 2**63, 1), (0, 0, 1, 1e30), (0, 0, 1, np.nan)):
        with pytest.raises(OverflowError, match="bound that does not fit"):
            add_up(*args)
            ti.sync()


def test_an_index_that_overflows_is_an_error():
    dense, sparse = ti.field(ti.i32, shape=16, offset=-8), ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(sparse, offset=-8)

    @ti.kernel
    def poke(x: ti.template(), a: ti.i64, b: ti.i64, c: ti.i32, d: ti.u64):
        x[a] = x[4 * b] + x[4 * c] + x[d]

    for field, args in product((dense, sparse), ((2**63 - 1, 0, 0, 0), (0, 2**62 + 1, 0, 0), (0, 0, 2**30 + 1, 0))):
        for given in (args, (0, 0, 0, 2**64 - 1)):
            with pytest.raises(IndexError):
                poke(field, *given)


@pytest.mark.parametrize("offset", [0, 2**31 - 4], ids=["narrow", "wide"])
def test_an_index_that_overflows_reaches_the_wrapped_element_or_none(offset):
    x = ti.field(ti.i32, shape=8, offset=offset)
    x.from_numpy(np.arange(8))

    @ti.kernel
    def read(a: ti.i32, b: ti.i32) -> ti.i32:
        return x[a * a * a * a * a * 2**28 + b + 3]

    assert read(0, offset) == read(16, offset) == 3
    for a, b in ((1, offset), (0, 2**31 - 2)):  # unwrapped, the second would lie in the wide field
        with pytest.raises(IndexError):
            read(a, b)


def test_a_value_that_is_doubled_again_and_again_compiles():
    x = ti.field(ti.i32, shape=7)

    @ti.kernel
    def mark(h: ti.i32):
        for _ in ti.static(range(60)):
            h = h + h * 2
        x[h % 7] = 1

    mark(1)
    assert x[((3**60 + 2**31) % 2**32 - 2**31) % 7] == 1


def test_a_static_loop_that_is_too_long_is_refused():
    @ti.kernel
    def endless():
        for _, _j in ti.static(ti.ndrange(10**12, 10**12)):
            pass

    with pytest.raises(ti.TaichiSyntaxError, match="too long to unroll"):
        endless()


def test_a_variable_that_is_updated_in_place_wraps_before_it_is_compared():
    @ti.kernel
    def update(a: ti.ext_arr()):
        total = a[0]
        total += a[1]
        a[2] = max(total, a[3])
        a[3] = total < 0
        a[4] = total // 4

    update(a := np.array([2**62, 2**62 + 8, 0, -5, 0]))
    assert a[2:].tolist() == [-5, 1, (8 - 2**63) // 4]
