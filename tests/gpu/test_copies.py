"""Copies between layouts on a GPU."""

# ruff: noqa: F811 - fixtures are imported
import itertools
import math
import re

import numpy as np
import pytest
from emulation import emulation, gpu, require_extra  # noqa: F401

import dataflow as df
from codegen.cuda import compiler
from dataflow.compiler.lower.gpu.tiles import tiling
from dataflow.gpu import to_device

ORDERS_2D, ORDERS_3D = [(0, 1), (1, 0)], [(0, 1, 2), (2, 1, 0), (1, 0, 2)]
CONFIGURATIONS = [
    *itertools.product([(65536,)], [(128,), (512,), (1024,)], [(0,)], [(0,)]),
    *itertools.product([(256, 256)], itertools.product([16, 64], repeat=2), ORDERS_2D, ORDERS_2D),
    *itertools.product([(64, 64, 32)], [(16, 4, 8), (8, 16, 2), (32, 2, 2), (16, 64, 4)], ORDERS_3D, ORDERS_3D),
]
assert len(CONFIGURATIONS) == 55
rng = np.random.default_rng(5)


def numbered(shape, order, dtype=np.float32, first=0):
    """An order lists the axes from the fastest."""
    stored = np.empty([shape[axis] for axis in order[::-1]], dtype).transpose(np.argsort(order[::-1]))
    stored[...] = np.arange(first, first + stored.size).reshape(shape)
    return stored


@pytest.mark.parametrize("shape, tile, src_order, dst_order", CONFIGURATIONS)
def test_a_block_for_each_tile(gpu, shape, tile, src_order, dst_order):
    src, dst = numbered(shape, src_order), to_device(numbered(shape, dst_order, first=-7))
    df.copyto(dst, to_device(src), tile)
    np.testing.assert_array_equal(dst.to_numpy(), src)
    assert not gpu or [grid for grid, _, _ in gpu.launches] == [(src.size // math.prod(tile), 1, 1)]


@pytest.mark.parametrize("tile, optimize", [((16, 4, 8), True), ((5, 3, 7), False), (None, True)])
def test_the_graph_of_a_copy_with_tiles_that_do_not_divide(gpu, tile, optimize):
    graph = df.copy_graph((37, "N", 19), tile, src_order=(1, 0, 2), dst_order=(2, 1, 0))
    src, dst = numbered((37, 5, 19), (1, 0, 2)), numbered((37, 5, 19), (2, 1, 0), first=-7)
    graph.compile(target="cuda", optimize=optimize)(src=src, dst=dst)
    np.testing.assert_array_equal(dst, src)
    if gpu:
        assert gpu.count("barriers") > 0 and (gpu.uploaded, gpu.downloaded) == (src.nbytes, src.nbytes)
        assert not tile or gpu.launches[0][0][0] == math.prod(-(-n // t) for n, t in zip(src.shape, tile, strict=True))


def test_a_graph_whose_sizes_leave_its_tiles_empty_does_without_them(gpu):
    program = df.copy_graph(("M", "N"), src_order=(0, 1), dst_order=(1, 0)).compile(target="cuda")
    for shape, is_staged in [((3000, 3), False), ((100, 70), True)]:
        program(src=(src := numbered(shape, (0, 1))), dst=(dst := np.zeros(shape, np.float32)))
        np.testing.assert_array_equal(dst, src)
        assert not gpu or (gpu.count("barriers") > 0) == is_staged
    df.copy_graph(("M", "N")).compile(target="cuda")(src=dst, dst=(again := np.zeros_like(dst)))
    assert (again == dst).all() and (not gpu or gpu.launches[-1][0] == (2, 1, 1))


def test_a_transposition_has_wide_accesses_and_no_local_memory():
    require_extra()
    graph = df.copy_graph(("M", "N"), src_order=(0, 1), dst_order=(1, 0))
    ptx = compiler.compiled(graph.generate_code(target="cuda")[0].code, "compute_90").decode()
    assert len(re.findall(r"ld\.global\S*\.v4\.", ptx)) == len(re.findall(r"st\.global\S*\.v4\.", ptx)) == 4
    assert ".shared" in ptx and ".local" not in ptx


def test_padding_spreads_a_column_over_all_banks():
    for itemsize, tile in itertools.product([1, 2, 4], [(64, 64), (32, 16), (128, 48)]):
        pitch = tiling(tile, tile, (0, 1), (1, 0), itemsize).pitches[0]
        assert len({row * pitch * itemsize // 4 % 32 for row in range(32)}) == 32


@pytest.mark.parametrize("dtype", ["int8", "float64", "complex128"])
def test_views_that_are_not_aligned_for_wide_accesses(gpu, dtype):
    src = numbered((150, 144), (1, 0), np.int64).astype(dtype)
    source = to_device(src)
    for cut in [np.s_[:144, :], np.s_[3:131, 1:129], np.s_[:131, :139], np.s_[::-1, ::2]]:
        expected = np.zeros((144, 160), dtype)
        target, (rows, columns) = to_device(expected), src[cut].shape
        df.copyto(target[:columns, :rows], source[cut].transpose(), tile=(32, 32))
        expected[:columns, :rows] = src[cut].T
        np.testing.assert_array_equal(target.to_numpy(), expected)


@pytest.mark.parametrize(
    "shape, axes, tile",
    [
        ((2, 3, 41, 50), (0, 2, 3, 1), None),
        ((3, 4, 2, 5, 3), (4, 2, 0, 3, 1), None),
        ((300, 200), (1, 0), (2**40, 256)),
    ],
)
def test_permutations(gpu, shape, axes, tile):
    src = np.arange(math.prod(shape), dtype=np.int16).reshape(shape)
    dst = to_device(np.zeros(src.transpose(axes).shape, np.int16))
    df.copyto(dst, to_device(src).transpose(axes), tile)
    np.testing.assert_array_equal(dst.to_numpy(), src.transpose(axes))


def test_the_rules_of_numpy(gpu):
    host = np.arange(12.0).reshape(3, 4)
    array = to_device(host)
    for target, source in [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:], np.s_[2]),
        (np.s_[0, 0], np.s_[2, 3]),
        (np.s_[:0], np.s_[:1]),
    ]:
        df.copyto(array[target], array[source])
        host[target] = host[source].copy()
        np.testing.assert_array_equal(array.to_numpy(), host)
    df.copyto(array[0], 2.5)
    df.copyto(array[1], np.arange(4.0))
    df.copyto(back := np.zeros((3, 4), np.float32), array)
    assert back.tolist() == [[2.5] * 4, [0, 1, 2, 3], host[2].tolist()]
    for whole in (to_device(np.zeros((3, 4), np.int32)), to_device(np.zeros((3, 4), np.int32, "F"))):
        with pytest.raises(TypeError, match="cannot cast"):
            df.copyto(whole, array)
        df.copyto(whole, array, casting="unsafe")
        np.testing.assert_array_equal(whole.to_numpy(), back.astype(np.int32))
    with pytest.raises(ValueError, match="cannot broadcast"):
        df.copyto(array, array.transpose())
    with pytest.raises(ValueError, match="tile"):
        df.copyto(array, 1.0, tile=(4,))


@pytest.mark.parametrize("move", [to_device, np.asarray])
def test_the_real_parts_of_complex_numbers(gpu, move):
    src, dst = (np.arange(6).reshape(2, 3) + 1j).astype(np.complex64), to_device(np.zeros((3, 2), np.float32))
    with pytest.warns(np.exceptions.ComplexWarning):
        df.copyto(dst, move(src).T, casting="unsafe")
    np.testing.assert_array_equal(dst.to_numpy(), src.real.T)


def test_a_host_array_that_lies_like_the_target_needs_no_room_and_no_kernel(emulation, monkeypatch):
    src, dst = rng.random((300, 400)), to_device(np.zeros((300, 400)))
    monkeypatch.setattr(emulation, "capacity", 0)
    df.copyto(dst, src)
    assert (dst.to_numpy() == src).all() and not emulation.launches


def test_blocks_first_finish_the_short_rows_of_either_side():
    for sizes, walk in [((128, 9999), (0, 1)), ((9999, 128), (1, 0))]:
        assert tiling((64, 64), sizes, (1, 0), (0, 1), 4).walk == walk
    assert tiling((64, 1, 64), (256, 512, 512), (2, 1, 0), (0, 1, 2), 4).walk == (0, 2, 1)
