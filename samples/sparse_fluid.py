"""Water breaking out of a column: a particle-in-cell fluid on a sparse grid. It writes fluid.png.

    python samples/sparse_fluid.py [STEPS]

Particles carry the fluid. Each step spreads their momentum over the grid nodes around them, lets gravity and the walls
act on the nodes, and gathers the new velocities. A particle also keeps its velocity's gradient, so that little swirl is
lost on the way, and its compression, which gives the pressure. Only the blocks of the grid with water in them exist.
"""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np

import dataflow.lang as ti

BLOCK, WALL = 8, 3
GRAVITY, STIFFNESS = 9.8, 400.0


@ti.func
def spline(offset):
    """The weights of the three nearest nodes along each axis, from the distance to the first in cells."""
    return [0.5 * (1.5 - offset) ** 2, 0.75 - (offset - 1.0) ** 2, 0.5 * (offset - 0.5) ** 2]


@ti.data_oriented
class Fluid:
    """In the unit square, with four particles for each cell that the column covers."""

    def __init__(self, cells: int) -> None:
        self.cells, self.dx, self.dt = cells, 1 / cells, 0.02 / cells
        start = np.mgrid[WALL : 0.35 * cells : 0.5, WALL : 0.7 * cells : 0.5].reshape(2, -1).T
        start += np.random.default_rng(0).uniform(0, 0.5, start.shape)

        self.position = ti.Vector.field(2, ti.f32, shape=len(start))
        self.velocity = ti.Vector.field(2, ti.f32, shape=len(start))
        self.gradient = ti.Matrix.field(2, 2, ti.f32, shape=len(start))
        self.expansion = ti.field(ti.f32, shape=len(start))

        self.flow, self.mass = ti.Vector.field(2, ti.f32), ti.field(ti.f32)
        self.blocks = ti.root.pointer(ti.ij, cells // BLOCK)
        self.blocks.dense(ti.ij, BLOCK).place(self.flow, self.mass)
        self.position.from_numpy((start / cells).astype(np.float32))

    @ti.kernel
    def spread(self):
        """Leaves momentum in `flow`. Each particle has the mass 1."""
        for p in self.position:
            corner = ti.cast(self.position[p] * self.cells - 0.5, ti.i32)
            offset = self.position[p] * self.cells - corner
            weights = spline(offset)
            push = -4 * self.dt * self.cells**2 * STIFFNESS * self.expansion[p]
            affine = self.gradient[p] + push * ti.Matrix.identity(ti.f32, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                step, weight = ti.Vector([i, j]), weights[i][0] * weights[j][1]
                self.flow[corner + step] += weight * (self.velocity[p] + affine @ ((step - offset) * self.dx))
                self.mass[corner + step] += weight

    @ti.kernel
    def accelerate(self):
        """Leaves velocities in `flow`."""
        for node in ti.grouped(self.mass):
            if self.mass[node] > 0:
                velocity = self.flow[node] / self.mass[node]
                velocity[1] -= self.dt * GRAVITY
                for axis in ti.static(range(2)):
                    if node[axis] < WALL:
                        velocity[axis] = ti.max(velocity[axis], 0.0)
                    if node[axis] > self.cells - WALL:
                        velocity[axis] = ti.min(velocity[axis], 0.0)
                self.flow[node] = velocity

    @ti.kernel
    def gather(self):
        for p in self.position:
            corner = ti.cast(self.position[p] * self.cells - 0.5, ti.i32)
            offset = self.position[p] * self.cells - corner
            weights = spline(offset)
            velocity, gradient = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                step = ti.Vector([i, j])
                share = weights[i][0] * weights[j][1] * self.flow[corner + step]
                velocity += share
                gradient += 4 * self.cells * share.outer_product(step - offset)
            self.velocity[p], self.gradient[p] = velocity, gradient
            self.position[p] += self.dt * velocity
            # Water resists being squeezed, but parts freely.
            self.expansion[p] = ti.min((1 + self.expansion[p]) * (1 + self.dt * gradient.trace()) - 1, 0.0)

    def step(self) -> None:
        self.blocks.deactivate_all()
        self.spread()
        self.accelerate()
        self.gather()


def picture(fluid: Fluid, size: int = 512) -> np.ndarray:
    """Rows of RGB: the blocks with water in grey, and the particles from blue to white by their speed."""
    count = fluid.cells // BLOCK
    wet = fluid.mass.to_numpy().reshape(count, BLOCK, count, BLOCK).any(axis=(1, 3))
    block = np.arange(size) * count // size
    image = np.where(wet[np.ix_(block, block)][..., None], [40, 46, 58], [14, 17, 23])
    speed = np.minimum(np.linalg.norm(fluid.velocity.to_numpy(), axis=1, keepdims=True) / 4, 1)
    x, y = (fluid.position.to_numpy() * (size - 1)).astype(int).T
    for right, up in np.ndindex(2, 2):
        image[x + right, y + up] = (1 - speed) * [30, 110, 220] + speed * [235, 245, 255]
    return image.transpose(1, 0, 2)[::-1].astype(np.uint8)


def png(image: np.ndarray) -> bytes:
    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    chunks = (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def main(steps: int = 2000) -> None:
    ti.init(arch=ti.cpu)
    fluid = Fluid(cells=64)
    for _ in range(steps):
        fluid.step()
    Path("fluid.png").write_bytes(png(picture(fluid)))
    print(f"Wrote fluid.png: {fluid.position.shape[0]} particles after {steps * fluid.dt:.2f} seconds.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
