"""Arrays that share memory see each other's writes, as they do when Python runs the kernel's loops in order."""

import numpy as np
import pytest
from emulation import gpu  # noqa: F401
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti
from dataflow.errors import ArgumentError
from dataflow.gpu import DeviceArray, to_device

Array = ti.types.ndarray()


@ti.kernel
def running_sum(dst: Array, src: Array):
    ti.loop_config(serialize=True)
    for i in range(1, dst.shape[0]):
        dst[i] = src[i - 1] + src[i]


@ti.kernel
def mix(a: Array, k: ti.i32, b: Array, c: Array) -> ti.i64:
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += b[i, j] * k + c[j]
            b[i, j] = a[i, j] % 7
    return a[0, 0] + c[0]


@ti.kernel
def shift(dst: Array, src: Array):
    for i in range(dst.shape[0]):
        dst[i] = src[i] + 1


def part_of(array, part):
    if not isinstance(array, DeviceArray):
        return array[part]
    return DeviceArray(array._view.like(array._view.outline()[part]))


def test_one_array_passed_twice():
    running_sum(a := np.ones(5), a)
    assert a.tolist() == [1, 2, 3, 4, 5]
    running_sum(b := np.ones(5), a)
    assert b.tolist() == [1, 3, 5, 7, 9]
    running_sum(b[::2], memoryview(b)[::2])
    assert b.tolist() == [1, 3, 6, 7, 15]


def test_views_that_overlap_in_any_way():
    for views in (
        lambda m: (m, m, m[0].copy()),
        lambda m: (m, m, m[2]),
        lambda m: (m, m.T, m[::-1, 1]),
        lambda m: (m[1:], m[:-1], np.broadcast_to(m[3, 3], 6)),
        lambda m: (m[:3, ::2], m[2::-1, ::2], m[0, 1::2]),
        lambda m: (m[:, ::2], m[:, 1::2], m[0, :3].copy()),
        lambda m: (m[:1, :1], m[:1, :1].T, m[0]),
    ):
        ours, python = np.arange(36).reshape(6, 6), np.arange(36).reshape(6, 6)
        (a, b, c), (x, y, z) = views(ours), views(python)
        assert mix(a, 3, b, c) == mix.__wrapped__(x, 3, y, z)
        assert np.array_equal(ours, python)


def test_a_long_parallel_loop_over_shifted_views_runs_in_order():
    a = np.zeros(1_000_000, np.int32)
    shift(a[1:], a[:-1])
    assert np.array_equal(a, np.arange(a.size))


def test_arrays_of_two_types_share_their_bits():
    @ti.kernel
    def double(values: Array, bits: Array):
        for i in range(1, values.shape[0]):
            values[i] += values[i - 1]
            bits[i] += 1 << 23

    double(a := np.ones(4, np.float32), a.view(np.int32))
    assert a.tolist() == [1, 4, 10, 22]


@pytest.mark.parametrize("on_device", [False, True])
def test_on_a_gpu(gpu, on_device):  # noqa: F811
    ti.init(arch=ti.gpu)
    try:
        a = to_device(np.ones(5)) if on_device else np.ones(5)
        running_sum(a, a)
        views = [part_of(a, part) for part in (slice(2, 5), slice(1, 4))]
        shift(*views[::-1])
        assert (a.to_numpy() if on_device else a).tolist() == [1, 4, 5, 6, 5]
        shift(*views)
        assert (a.to_numpy() if on_device else a).tolist() == [1, 4, 5, 6, 7]
    finally:
        ti.reset()


def test_mistakes_are_still_found():
    a = np.zeros(8, np.int32)
    with pytest.raises(IndexError, match=r"src\[i\]"):
        shift(a[1:], a[:3])
    with pytest.raises(ArgumentError, match="read-only"):
        shift(np.broadcast_to(a, 8), a)
    with pytest.raises(ArgumentError, match="'dst' and 'src' of kernel 'shift' overlap"):
        shift(a, a.view(np.int16))
    assert not a.any()
