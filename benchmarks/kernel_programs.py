"""Kernels that dataflow and Taichi both run, from this same text.

Each function sets up its fields, and returns what to time and a function that gives the result as an array.
"""

import runpy
from pathlib import Path

import numpy as np

import dataflow.lang as ti

ELEMENTS, SIDE, BLOCK, LAUNCHES = 1 << 22, 2048, 16, 10


def _filled(shape):
    field = ti.field(ti.f32, shape=shape)
    field.from_numpy(np.random.default_rng(0).random(shape, np.float32))
    return field


def _sparse(count):
    fields = [ti.field(ti.f32) for _ in range(count)]
    ti.root.pointer(ti.ij, SIDE // BLOCK).dense(ti.ij, BLOCK).place(*fields)
    return fields


@ti.kernel
def _draw_ring(x: ti.template()):
    """Activates about a third of the blocks."""
    for i, j in ti.ndrange(SIDE, SIDE):
        if 600**2 < (i - SIDE // 2) ** 2 + (j - SIDE // 2) ** 2 < 900**2:
            x[i, j] = (i * 7 + j * 3) % 11 * 0.1


def tiny():
    x = ti.field(ti.f32, shape=16)

    @ti.kernel
    def shift(by: ti.f32):
        for i in x:
            x[i] += by

    def run():
        for _ in range(100):
            shift(0.5)

    return run, x.to_numpy


def element_wise():
    x, y, z = _filled(ELEMENTS), _filled(ELEMENTS), ti.field(ti.f32, shape=ELEMENTS)

    @ti.kernel
    def combine(a: ti.f32):
        for i in z:
            z[i] = a * x[i] + ti.sqrt(y[i])

    return lambda: combine(0.5), z.to_numpy


def sparse_stencil():
    (x, y), total = _sparse(2), ti.field(ti.f32, shape=())
    _draw_ring(x)

    @ti.kernel
    def laplace():
        total[None] = 0
        for i, j in x:
            y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1] - 4 * x[i, j]
            total[None] += y[i, j] * y[i, j]

    return laplace, lambda: np.append(y.to_numpy(), total[None])


def particle_scatter():
    position, density = ti.Vector.field(2, ti.f32, shape=1 << 20), ti.field(ti.f32, shape=(512, 512))
    position.from_numpy(np.random.default_rng(0).random((1 << 20, 2), np.float32) * 510)

    @ti.kernel
    def scatter():
        for i, j in density:
            density[i, j] = 0
        for p in position:
            cell = ti.cast(position[p], ti.i32)
            part = position[p] - cell
            weights = [1 - part, part]
            for i, j in ti.static(ti.ndrange(2, 2)):
                density[cell + ti.Vector([i, j])] += weights[i][0] * weights[j][1]

    return scatter, density.to_numpy


def fluid():
    water = runpy.run_path(str(Path(__file__).parent.parent / "samples" / "sparse_fluid.py"))["Fluid"](cells=256)

    def run():
        for _ in range(5):
            water.step()

    return run, water.position.to_numpy


def chain():
    x, y, z = (_filled(ELEMENTS) for _ in range(3))

    @ti.kernel
    def scale(a: ti.f32):
        for i in x:
            y[i] = a * x[i] + 1

    @ti.kernel
    def multiply():
        for i in x:
            z[i] = x[i] * y[i]

    @ti.kernel
    def blend(a: ti.f32):
        for i in x:
            x[i] = a * z[i] + 0.25

    def run():
        for n in range(3):
            scale(0.1 * n)
            multiply()
            blend(0.5)

    return run, x.to_numpy


def fills():
    x = ti.field(ti.f32, shape=ELEMENTS)

    def run():
        for n in range(LAUNCHES):
            x.fill(n + 0.5)

    return run, x.to_numpy


def sparse_saxpy():
    x, y, z = _sparse(3)
    _draw_ring(x)

    @ti.kernel
    def saxpy(target: ti.template(), a: ti.f32, left: ti.template(), right: ti.template()):
        for i, j in left:
            target[i, j] = a * left[i, j] + right[i, j]

    def run():
        for _ in range(LAUNCHES // 2):
            saxpy(z, 0.5, y, x)
            saxpy(y, -0.25, z, x)

    return run, y.to_numpy


def stencil_then_reduce():
    (x, y), total = _sparse(2), ti.field(ti.f32, shape=())
    _draw_ring(x)

    @ti.kernel
    def smooth():
        for i, j in x:
            y[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])

    @ti.kernel
    def add_up():
        total[None] = 0
        for i, j in y:
            total[None] += y[i, j]

    def run():
        smooth()
        add_up()

    return run, lambda: np.append(y.to_numpy(), total[None])
