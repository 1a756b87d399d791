"""Copies between layouts, in 55 combinations of shape, tile and axis order, with the speed of each.

An order lists the axes from the fastest in memory to the slowest. GB/s counts the bytes read and the bytes written.
Each copy is timed with its tile, and again with the choice left to the compiler.
"""

import itertools
import timeit

import numpy as np

import dataflow as df

ORDERS_2D, ORDERS_3D = [(0, 1), (1, 0)], [(0, 1, 2), (2, 1, 0), (1, 0, 2)]
CONFIGURATIONS = [
    *itertools.product([(65536,)], [(128,), (512,), (1024,)], [(0,)], [(0,)]),
    *itertools.product([(256, 256)], itertools.product([16, 64], repeat=2), ORDERS_2D, ORDERS_2D),
    *itertools.product([(64, 64, 32)], [(16, 4, 8), (8, 16, 2), (32, 2, 2), (16, 64, 4)], ORDERS_3D, ORDERS_3D),
]


def zeros(shape: tuple[int, ...], order: tuple[int, ...]) -> np.ndarray:
    slowest_first = order[::-1]
    return np.zeros([shape[axis] for axis in slowest_first], np.float32).transpose(np.argsort(slowest_first))


def gigabytes_a_second(dst: np.ndarray, src: np.ndarray, tile: tuple[int, ...] | None) -> float:
    dst[...] = -1
    df.copyto(dst, src, tile)
    assert np.array_equal(dst, src)
    return 2e-9 * src.nbytes / min(timeit.repeat(lambda: df.copyto(dst, src, tile), number=1, repeat=10))


def main() -> None:
    print(f"{'shape':14}{'tile':14}{'src order':14}{'dst order':14}{'GB/s':>6}{'no tile':>9}")
    for shape, tile, src_order, dst_order in CONFIGURATIONS:
        src, dst = zeros(shape, src_order), zeros(shape, dst_order)
        src[...] = np.arange(src.size).reshape(shape)
        tiled, free = gigabytes_a_second(dst, src, tile), gigabytes_a_second(dst, src, None)
        print(f"{shape!s:14}{tile!s:14}{src_order!s:14}{dst_order!s:14}{tiled:6.1f}{free:9.1f}")


if __name__ == "__main__":
    main()
