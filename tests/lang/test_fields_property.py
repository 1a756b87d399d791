"""Random trees and random operations on them, against a model that keeps a set of active cells for each node."""

import itertools
import random

import numpy as np
import pytest

import dataflow.lang as ti
from codegen import machine

SEEDS_PER_TREE = 10
"""Each tree compiles about ten kernels, so there are fewer trees than other tests have programs."""


def pytest_generate_tests(metafunc):
    metafunc.parametrize("tree", range(metafunc.config.getoption("--seeds") // SEEDS_PER_TREE))


class Node:
    """The model of a node, or of a field's place. Cells are tuples, counted over the whole tree."""

    def __init__(self, kind, above, sizes, real):
        self.kind, self.above, self.real, self.children = kind, above, real, []
        self.axes = list(dict.fromkeys([*(above.axes if above else []), *sorted(sizes)]))
        outer = dict(zip(above.axes, above.grid, strict=True)) if above else {}
        self.sizes = [sizes.get(axis, 1) for axis in self.axes]
        self.grid = [outer.get(axis, 1) * size for axis, size in zip(self.axes, self.sizes, strict=True)]
        self.along = self.axes.index(min(sizes)) if kind == "dynamic" else None
        self.on, self.values, self.offset = set(), {}, (0,) * len(self.axes)
        if above:
            above.children.append(self)

    def family(self):
        return [self, *(node for child in self.children for node in child.family())]

    @property
    def span(self):
        return [size // cells for size, cells in zip(self.real.shape, self.grid, strict=True)]

    def coordinates(self, cell):
        return [at * span + first for at, span, first in zip(cell, self.span, self.offset, strict=True)]

    def holder(self, cell):
        return tuple(at // size for at, size in zip(cell, self.sizes, strict=True))[
            : len(self.above.axes) if self.above else 0
        ]

    def cells(self):
        return list(itertools.product(*map(range, self.grid)))

    def cells_in(self, holder):
        return [cell for cell in self.cells() if self.holder(cell) == holder]

    def is_active(self, cell):
        if self.kind in ("dense", "place"):
            return self.above is None or self.above.is_active(self.holder(cell))
        return cell in self.on

    def active(self):
        return [cell for cell in self.cells() if self.is_active(cell)]

    def activate(self, cell):
        earlier = self.cells_in(self.holder(cell)) if self.kind == "dynamic" else [cell]
        self.on.update(other for other in earlier if other <= cell)
        if self.above:
            self.above.activate(self.holder(cell))

    def deactivate(self, cell):
        self.on.discard(cell)
        self.values.pop(cell, None)
        for child in self.children:
            for inner in child.cells_in(cell):
                child.deactivate(inner)

    def add(self, cell, value):
        self.activate(cell)
        self.values[cell] = self.values.get(cell, 0) + value

    def array(self):
        array = np.zeros(self.real.shape, np.int64)
        for cell, value in self.values.items():
            array[tuple(np.multiply(cell, self.span))] = value
        return array


def grow(rng, above, depth, rank):
    kind = rng.choice(
        ["dense", "pointer", "pointer", "bitmasked", "dynamic"]
        if depth > 1
        else ["dense", "dense", "pointer", "bitmasked", "dynamic"]
    )
    axes = rng.sample(range(rank), 1 if kind == "dynamic" else rng.randint(1, rank))
    sizes = [rng.choice([1, 2, 3, 4, 8] if depth == 1 else [1, 2, 2, 3, 4]) for _ in axes]
    real = getattr(above.real if above else ti.root, kind)(ti.indices(*axes), sizes)
    node = Node(kind, above, dict(zip(axes, sizes, strict=True)), real)
    for _ in range(rng.choice([1, 1, 2]) if depth > 1 else 0):
        grow(rng, node, depth - 1, rank)
    if depth == 1 or rng.random() < 0.2:
        place = Node("place", node, {}, ti.field(rng.choice([ti.i32, ti.i64, ti.f32, ti.f64])))
        place.offset = tuple(rng.choice([0, 0, -3, 5]) for _ in node.axes)
        real.place(place.real, offset=place.offset)
    return node


@ti.func
def row(points, p, rank: ti.template()):
    return ti.Vector([points[p, axis] for axis in ti.static(range(rank))])


@ti.kernel
def scatter(x: ti.template(), points: ti.ext_arr()):
    for p in range(points.shape[0]):
        x[row(points, p, len(x.shape))] += p + 1


@ti.kernel
def spread(x: ti.template(), step: ti.template(), stop: ti.template()):
    for at in ti.grouped(x):
        x[at] += 1
        if (at + ti.Vector(step) < ti.Vector(stop)).all():
            x[at + ti.Vector(step)] += 10


@ti.kernel
def stencil(x: ti.template(), steps: ti.template(), out: ti.ext_arr()):
    for at in ti.grouped(x):
        for step in ti.static(steps):
            plain = at - ti.Vector(x.offset)
            if (plain + ti.Vector(step) >= 0).all() and (plain + ti.Vector(step) < ti.Vector(x.shape)).all():
                out[plain] += ti.cast(x[at + ti.Vector(step)], ti.i64)


@ti.kernel
def visit(node: ti.template(), seen: ti.ext_arr()):
    for at in ti.grouped(node):
        seen[at] += 1


@ti.kernel
def switch(node: ti.template(), points: ti.ext_arr(), answers: ti.ext_arr()):
    for p in range(points.shape[0]):
        at = row(points, p, len(node.shape))
        answers[p] = ti.is_active(node, at)
        if p % 2:
            ti.deactivate(node, at)
        else:
            ti.activate(node, at)


@ti.kernel
def thin(node: ti.template(), span: ti.template(), phase: ti.i32):
    for at in ti.grouped(node):
        if (at // ti.Vector(span)).sum() % 2 == phase:
            ti.deactivate(node, at)


@ti.kernel
def append(x: ti.template(), point: ti.ext_arr(), value: ti.i32) -> ti.i32:
    at = row(point, 0, len(x.shape))
    return 100 * ti.append(x.parent(), at, value) + ti.length(x.parent(), at)


class Operations:
    """Each public method changes or asks both the real tree and the model."""

    def __init__(self, rng, top):
        self.rng, self.nodes = rng, top.family()
        self.fields = [node for node in self.nodes if node.kind == "place"]
        self.x = rng.choice(self.fields)
        self.node = rng.choice([node for node in self.nodes if node.kind != "place"])
        self.steps = tuple(tuple(rng.randint(-1, 1) * span for span in self.x.span) for _ in range(3))

    def _points(self, node, count):
        """Cells, and coordinates from anywhere within them."""
        cells = self.rng.choices(node.cells(), k=count)
        inside = [[self.rng.randrange(span) for span in node.span] for _ in cells]
        return cells, np.add([node.coordinates(cell) for cell in cells], inside).astype(np.int32)

    def from_python(self):
        x = self.rng.choice(self.fields)
        for cell, point in zip(*self._points(x, 4), strict=True):
            assert x.real[tuple(point)] == x.values.get(cell, 0)
            x.real[tuple(point)] += 7
            x.add(cell, 7)

    def scatter(self):
        cells, points = self._points(self.x, 6)
        scatter(self.x.real, points)
        for p, cell in enumerate(cells):
            self.x.add(cell, p + 1)

    def spread(self):
        x = self.x
        spread(x.real, (*[0] * (len(x.grid) - 1), x.span[-1]), tuple(x.coordinates(x.grid)))
        for cell in x.active():
            x.add(cell, 1)
            if cell[-1] + 1 < x.grid[-1]:
                x.add((*cell[:-1], cell[-1] + 1), 10)

    def stencil(self):
        x = self.x
        out, expected = np.zeros(x.real.shape, np.int64), np.zeros(x.real.shape, np.int64)
        stencil(x.real, self.steps, out)
        for cell, step in itertools.product(x.active(), self.steps):
            expected[tuple(np.multiply(cell, x.span))] += x.values.get(tuple(cell + np.floor_divide(step, x.span)), 0)
        np.testing.assert_array_equal(out, expected)

    def visit(self):
        seen = np.zeros(self.node.real.shape, np.int32)
        visit(self.node.real, seen)
        assert np.argwhere(seen).tolist() == [self.node.coordinates(cell) for cell in self.node.active()]
        assert seen.max() <= 1

    def switch(self):
        if (node := self.node).kind == "dense":
            return
        (cells, points), answers = self._points(node, 5), np.zeros(5, np.int32)
        switch(node.real, points, answers)
        for p, cell in enumerate(cells):
            assert answers[p] == node.is_active(cell)
            for one in node.cells_in(node.holder(cell)) if p % 2 and node.kind == "dynamic" else [cell]:
                (node.deactivate if p % 2 else node.activate)(one)

    def thin(self):
        if (node := self.node).kind in ("pointer", "bitmasked"):
            thin(node.real, tuple(node.span), phase := self.rng.randrange(2))
            for cell in node.active():
                if sum(cell) % 2 == phase:
                    node.deactivate(cell)

    def append(self):
        x, node = self.x, self.x.above
        if node.kind != "dynamic" or len(node.children) > 1:
            return
        (cell,), point = self._points(node, 1)
        cells = node.cells_in(node.holder(cell))
        if (length := sum(map(node.is_active, cells))) == len(cells):
            with pytest.raises(IndexError, match="full"):
                append(x.real, point, 9)
        else:
            assert append(x.real, point, 9) == 101 * length + 1
            x.add(cells[length], 9)

    def deactivate_all(self):
        self.node.real.deactivate_all()
        for node in self.node.family():
            for cell in node.active() if node.kind not in ("dense", "place") else ():
                node.deactivate(cell)

    def fill(self):
        self.x.real.fill(value := self.rng.randrange(5))
        self.x.values = dict.fromkeys(self.x.active(), value)


@pytest.mark.parametrize("mode", ["eager", "deferred"])
def test_a_random_tree_behaves_as_its_model(tree, mode, monkeypatch):
    if tree % 2:  # however little work there is
        monkeypatch.setattr(machine, "_assumed", [machine.Machine(wake_cost=-(10**6))])
    rng = random.Random(tree)
    ti.init(async_mode=mode == "deferred")
    operations = Operations(rng, grow(rng, None, rng.randint(2, 3), rng.randint(1, 2)))
    names = [name for name in vars(Operations) if not name.startswith("_")] + ["from_python", "scatter"]
    for step in range(60):
        getattr(operations, name := rng.choice(names))()
        for x in operations.fields if step % 3 == 2 else ():
            np.testing.assert_array_equal(x.real.to_numpy(), x.array(), f"after {name}")
