"""Sparse nodes: what is active, what it costs, and that threads and the fast paths change nothing."""

import subprocess
import sys

import numpy as np
import pytest
from kernel_support import fresh_session  # noqa: F401

import dataflow.lang as ti
from dataflow.lang.fields import memory


@ti.kernel
def count(node: ti.template()) -> ti.i32:
    total = 0
    for _ in ti.grouped(node):
        total += 1
    return total


def test_nodes_take_and_give_the_coordinates_of_the_field(capfd):
    x = ti.field(ti.i32)
    outer = ti.root.pointer(ti.i, 4)
    inner = outer.pointer(ti.i, 2)
    inner.dense(ti.i, 4).place(x, offset=-8)
    x[13] = x[-8] = 1

    @ti.kernel
    def look():
        ti.deactivate(outer, 7)
        for i in outer:
            print(i)
        for i in inner:
            print(i, ti.is_active(inner, i + 3), ti.is_active(inner, i - 1))
        for i in x:
            print(i, x[i], x[i - 8])

    look()
    assert capfd.readouterr().out.splitlines() == ["16", "20 1 0", "12 0 0", "13 1 0", "14 0 0", "15 0 0"]


@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_order_within_one_kernel_is_kept(kind):
    x, seen = ti.field(ti.i32), ti.field(ti.i32, shape=5)
    node = getattr(ti.root, kind)(ti.i, 4)
    node.dense(ti.i, 2).place(x)

    @ti.kernel
    def churn():
        seen[0] = x[2] + ti.is_active(node, 2)
        x[2] = 5
        x[3] = 6
        seen[1] = x[2] + ti.is_active(node, 2)
        ti.deactivate(node, 2)
        seen[2] = x[2] + ti.is_active(node, 2)
        x[6] += 1
        x[3] += 7
        seen[3], seen[4] = x[2], x[3]
        for i in x:
            ti.deactivate(node, i)
            x[i] += 2

    churn()
    assert seen.to_numpy().tolist() == [0, 6, 0, 0, 7] and x.to_numpy().tolist() == [0, 0, 0, 2, 0, 0, 0, 2]


def test_whole_field_operations_activate_nothing_for_zeros():
    x, source = ti.field(ti.i32), ti.field(ti.f32, shape=6)
    ti.root.pointer(ti.i, 3).bitmasked(ti.i, 2).place(x, offset=2)
    x[3] = x[6] = 1
    x.fill(7)
    assert x.to_numpy().tolist() == [0, 7, 0, 0, 7, 0]
    x.from_numpy(np.array([0, 1, 0, 0, 4, 0]))
    assert x.to_numpy().tolist() == [0, 1, 0, 0, 4, 0]
    source.from_numpy(np.array([0, 2.5, 0.5, 0, 2.5, 0]))
    x.copy_from(source)
    source.copy_from(x)
    assert source.to_numpy().tolist() == [0, 2, 0, 0, 2, 0] and count(x) == 2


def test_lists():
    x = ti.field(ti.i32)
    lists = ti.root.dynamic(ti.i, 64, 8).place(x)

    @ti.kernel
    def add(n: ti.i32) -> ti.i32:
        for i in range(n):
            ti.append(lists, [], i + 1)
        return ti.length(lists, [])

    x[20] = 9
    assert add(3) == 24 and x.to_numpy()[19:25].tolist() == [0, 9, 1, 2, 3, 0] and lists.num_dynamically_allocated == 3
    lists.deactivate_all()
    assert add(64) == count(x) == 64
    with pytest.raises(IndexError, match="full, with 64 elements"):
        add(1)


def test_particles_are_listed_by_block():
    mass, members = ti.field(ti.f32), ti.field(ti.i32)
    top = ti.root.pointer(ti.ij, 32)
    block = top.pointer(ti.ij, 16)
    block.dense(ti.ij, 8).place(mass)
    block.dynamic(ti.k, 1 << 20, chunk_size=4096).place(members)
    points = np.random.default_rng(0).integers(0, 100, (500, 2), np.int32)

    @ti.kernel
    def sort(points: ti.ext_arr(), corners: ti.ext_arr()):
        for p in range(500):
            ti.append(members.parent(), [points[p, 0], points[p, 1]], p)
        for i, j, k in members:
            corners[members[i, j, k], 0], corners[members[i, j, k], 1] = i, j

    for _ in range(3):
        top.deactivate_all()
        sort(points, corners := np.zeros_like(points))
        assert np.array_equal(corners, points // 8 * 8) and count(members) == 500


def test_a_loop_over_a_field_can_stand_in_another():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 8).place(x)
    x[1] = x[2] = 1

    @ti.kernel
    def pairs() -> ti.i32:
        total = 0
        for i in x:
            x[i + 4] = 1
            for j in x:
                total += 10 * i + j
        return total

    assert pairs() == 11 + 12 + 21 + 22


def test_an_index_out_of_range_names_the_access_and_activates_nothing():
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(x)

    @ti.kernel
    def write(at: ti.i32):
        x[at] = 1

    for at in (-1, 16):
        with pytest.raises(IndexError, match=rf"test_fields_sparse.py:\d+: .*writes x\[at\], but \[{at}\]"):
            write(at)
    assert count(x) == 0


def test_freed_blocks_are_reused_zeroed():
    x = ti.field(ti.i32)
    outer = ti.root.pointer(ti.ij, 32)
    inner = outer.pointer(ti.ij, 32)
    inner.dense(ti.ij, 8).place(x)

    @ti.kernel
    def move(old: ti.i32, new: ti.i32) -> ti.i32:
        ti.deactivate(outer, [old, old])
        x[new, new] += 1
        return x[new, new]

    x[0, 8000] = 1
    for step in range(1, 30):
        assert move(256 * (step - 1), 256 * step) == 1
    assert outer.num_dynamically_allocated == inner.num_dynamically_allocated <= 3 and count(x) == 128


def test_running_out_of_blocks_is_an_error_that_loses_nothing(monkeypatch):
    monkeypatch.setattr(memory, "_MOST_ADDRESSES", 1000)
    x = ti.field(ti.i32)
    blocks = ti.root.pointer(ti.i, 100).place(x)

    @ti.kernel
    def write(n: ti.i32):
        for i in range(n):
            x[i] = 1

    with pytest.raises(MemoryError):
        write(100)
    with pytest.raises(MemoryError, match="no room"):
        x[99] = 1
    assert 0 < count(x) == x.to_numpy().sum() < 100
    blocks.deactivate_all()
    write(5)
    assert count(x) == 5


HUGE = """
import resource, dataflow.lang as ti

@ti.kernel
def scatter(x: ti.template(), step: ti.i32):
    for n in range(100):
        x[(n * 7919 + step * 613) % 65536, (n * 104729 + step * 50021) % 65536] = 1

@ti.kernel
def total(x: ti.template()) -> ti.f32:
    result = 0.0
    for i, j in x:
        result += x[i, j]
    return result

x = ti.field(ti.f32)
top = ti.root.pointer(ti.ij, 256)
top.pointer(ti.ij, 16).dense(ti.ij, 16).place(x)
scatter(x, 0), total(x), top.deactivate_all()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for step in range(500):
    scatter(x, step)
    assert total(x) == 100
    top.deactivate_all()
print(before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts memory in Linux's units")
def test_a_huge_field_takes_the_memory_of_its_active_blocks(tmp_path):
    (script := tmp_path / "huge.py").write_text(HUGE)
    before, after = map(int, subprocess.check_output([sys.executable, script]).split())
    assert after - before < 8 << 10


@pytest.mark.parametrize(("rank", "blocks", "size"), [(1, 12, 16), (2, 6, 8), (2, 4, 5), (3, 4, 4)])
def test_stencils_read_across_blocks_and_up_to_the_edges(rank, blocks, size):
    x, y, total = ti.field(ti.i32), ti.field(ti.i32), ti.field(ti.i32, shape=())
    axes, side = ti.indices(*range(rank)), blocks * size
    ti.root.pointer(axes, 2).pointer(axes, blocks // 2).dense(axes, size).place(x)
    ti.root.pointer(axes, blocks).dense(axes, size).place(y)
    rng = np.random.default_rng(rank)
    steps = [(0,) * rank, (1,) * rank, *map(tuple, rng.integers(-size, size + 1, (3, rank)).tolist())]
    on = rng.random((blocks,) * rank) < 0.6
    for block in np.argwhere(on):
        x[block * size] = 0
    x.from_numpy(rng.integers(0, 100, x.shape) * np.kron(on, np.ones((size,) * rank, int)))

    @ti.kernel
    def smooth():
        for at in ti.grouped(x):
            for step in ti.static(steps):
                near = at + ti.Vector(step)
                if (near >= 0).all() and (near < side).all():
                    y[at] += x[near]
            total[None] += y[at]

    smooth()
    padded = np.pad(x.to_numpy(), size)
    expected = sum(padded[tuple(slice(size + by, size + by + side) for by in step)] for step in steps)
    expected *= np.kron(on, np.ones((size,) * rank, np.int32))
    assert np.array_equal(y.to_numpy(), expected) and total[None] == expected.sum()


@pytest.mark.parametrize(("size", "reach"), [(4, 3), (2, 5), (1, 3)])
def test_a_scatter_on_threads_loses_no_update_and_no_block(size, reach):
    x, most, side = ti.field(ti.i32), ti.field(ti.i32), 64 * size
    blocks = ti.root.pointer(ti.ij, 8).pointer(ti.ij, 8)
    blocks.dense(ti.ij, size).place(x, most)
    rng = np.random.default_rng(0)
    points = rng.integers(0, side - reach, (60, 2), np.int32)[rng.integers(0, 60, 200_000)]

    @ti.kernel
    def spread(points: ti.ext_arr()):
        for p in range(points.shape[0]):
            for i, j in ti.static(ti.ndrange(reach, 3)):
                x[points[p, 0] + i, points[p, 1] + j] += i + 1
            ti.atomic_max(most[points[p, 0], points[p, 1]], p)

    spread(points)
    expected, latest = np.zeros((2, side, side), np.int32)
    for i, j in np.ndindex(reach, 3):
        np.add.at(expected, (points[:, 0] + i, points[:, 1] + j), i + 1)
    np.maximum.at(latest, tuple(points.T), np.arange(len(points), dtype=np.int32))
    assert np.array_equal(x.to_numpy(), expected) and np.array_equal(most.to_numpy(), latest)
    assert count(blocks) == expected.reshape(64, size, 64, size).any(axis=(1, 3)).sum()
    points[-1] = side
    with pytest.raises(IndexError):
        spread(points)


def test_threads_that_activate_the_same_blocks_agree_on_them():
    x, coarse = ti.field(ti.i32), ti.field(ti.i32)
    blocks = ti.root.pointer(ti.j, 64).pointer(ti.j, 64)
    blocks.dense(ti.i, 256).place(x)
    ti.root.pointer(ti.i, 64).dense(ti.i, 8).place(coarse)

    @ti.kernel
    def write():
        for i, j in ti.ndrange(256, 4096):
            x[j, i] = i + j
        for j, i in x:
            coarse[j // 16 + i] += 1

    expected = np.bincount((np.arange(4096)[:, None] // 16 + np.arange(256)).ravel(), minlength=512)
    for round_ in range(1, 6):
        blocks.parent().deactivate_all()
        write()
        assert np.array_equal(x.to_numpy(), np.add.outer(np.arange(4096), np.arange(256)))
        assert np.array_equal(coarse.to_numpy(), round_ * expected) and blocks.num_dynamically_allocated == 4096


def test_only_sparse_nodes_can_be_deactivated_and_only_lists_appended_to():
    x = ti.field(ti.i32, shape=4)

    @ti.kernel
    def mistaken(which: ti.template()):
        if ti.static(which):
            ti.deactivate(x.parent(), 0)
        ti.append(x.parent(), [], 1)

    for which, message in ((True, "can be deactivated"), (False, "needs a dynamic node")):
        with pytest.raises(ti.TaichiSyntaxError, match=message):
            mistaken(which)


def test_negative_zero_is_stored_in_an_inactive_cell():
    x, y = ti.field(ti.f32), ti.field(ti.f64)
    for field in (x, y):
        ti.root.pointer(ti.i, 4).place(field)
    x.from_numpy(np.array([0.0, -0.0, 0.0, 0.0]))
    y.copy_from(x)
    assert np.signbit(y.to_numpy()).tolist() == [False, True, False, False]
    assert x.parent().num_dynamically_allocated == y.parent().num_dynamically_allocated == 1
