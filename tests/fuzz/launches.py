"""Random sequences of launches over dense and sparse fields, with a model in NumPy of what each launch does."""

import random
from dataclasses import dataclass, replace

import numpy as np

import dataflow.lang as ti
from fuzz.cases import captured_output

N, BLOCK = 32, 4


@ti.kernel
def note_active(first: ti.template(), second: ti.template(), third: ti.template(), out: ti.ext_arr()):
    for i in range(N):
        out[0, i], out[1, i], out[2, i] = ti.is_active(first, i), ti.is_active(second, i), ti.is_active(third, i)


class Fields:
    """`a`, `b` and `c` are dense; `p` and `q` share their blocks; `r` has its own; `m` has a mask for each cell.

    `plane` has two axes, and a pointer for each cell.
    """

    def __init__(self):
        self.a, self.b, self.c = (ti.field(ti.i32, shape=N) for _ in range(3))
        self.p, self.q, self.r, self.m = (ti.field(ti.i32) for _ in range(4))
        self.total, self.count = ti.field(ti.i32, shape=()), ti.field(ti.i32, shape=())
        self.nodes = {"p": ti.root.pointer(ti.i, N // BLOCK), "r": ti.root.pointer(ti.i, N // BLOCK)}
        self.nodes["p"].dense(ti.i, BLOCK).place(self.p, self.q)
        self.nodes["r"].dense(ti.i, BLOCK).place(self.r)
        self.nodes["m"] = ti.root.pointer(ti.i, N // BLOCK).bitmasked(ti.i, BLOCK)
        self.nodes["m"].place(self.m)
        self.plane = ti.field(ti.i32)
        ti.root.pointer(ti.ij, (N // BLOCK, 2)).pointer(ti.ij, BLOCK).place(self.plane)

    def state(self):
        values = {name: getattr(self, name).to_numpy().tolist() for name in (*"abcpqrm", "plane", "total", "count")}
        note_active(*self.nodes.values(), active := np.zeros((3, N), np.int32))
        return values, dict(zip(self.nodes, active.astype(bool).tolist(), strict=True))


class Model:
    def __init__(self):
        self.values = {name: np.zeros(N, np.int32) for name in "abcpqrm"}
        self.values |= {"total": np.zeros((), np.int32), "count": np.zeros((), np.int32)}
        self.values["plane"] = np.zeros((N, 2 * BLOCK), np.int32)
        self.active_in_plane = np.zeros((N, 2 * BLOCK), bool)
        self.masks = {name: np.zeros(N, bool) for name in "prm"}
        self.printed = []

    def __getitem__(self, name):
        return self.values[name]

    def cells(self, name, margin=0):
        mask = self.masks.get("p" if name == "q" else name, np.ones(N, bool))
        return np.flatnonzero(mask[margin : N - margin]) + margin

    def store(self, name, cells, values):
        self[name][cells] = values
        for cell in np.atleast_1d(cells) if name in "pqrm" else ():
            self.masks["p" if name == "q" else name][self.unit(name, cell)] = True

    def unit(self, name, cell):
        return slice(cell, cell + 1) if name == "m" else slice(cell // BLOCK * BLOCK, (cell // BLOCK + 1) * BLOCK)

    def deactivate(self, node, cell):
        self.masks[node][self.unit(node, cell)] = False
        for name in "pq" if node == "p" else node:
            self[name][self.unit(node, cell)] = 0

    def state(self):
        return tuple({name: array.tolist() for name, array in part.items()} for part in (self.values, self.masks))


# Each of these takes the fields and two different names, and gives a kernel of one integer and its model.


def fill(fields, to, of):
    x = getattr(fields, to)

    @ti.kernel
    def fill(k: ti.i32):
        for i in x:
            x[i] = k

    return fill, lambda model, k: model.store(to, model.cells(to), k)


def axpy(fields, to, of):
    x, y = getattr(fields, to), getattr(fields, of)

    @ti.kernel
    def axpy(k: ti.i32):
        for i in y:
            x[i] += k * y[i] + 1

    def apply(model, k):
        cells = model.cells(of)
        model.store(to, cells, model[to][cells] + k * model[of][cells] + 1)

    return axpy, apply


def copy(fields, to, of):
    x, y = getattr(fields, to), getattr(fields, of)

    @ti.kernel
    def copy(k: ti.i32):
        for i in y:
            x[i] = y[i] - k

    return copy, lambda model, k: model.store(to, model.cells(of), model[of][model.cells(of)] - k)


def restrict(fields, to, of):
    x, y = getattr(fields, to), getattr(fields, of)

    @ti.kernel
    def restrict(k: ti.i32):
        for i in y:
            x[i // 2] += y[i] + k

    def apply(model, k):
        for i in model.cells(of):
            model.store(to, [i // 2], model[to][[i // 2]] + model[of][[i]] + k)

    return restrict, apply


def neighbours(fields, to, of):
    x, y = getattr(fields, to), getattr(fields, of)

    @ti.kernel
    def neighbours(k: ti.i32):
        for i in x:
            if 0 < i < N - 1:
                x[i] = y[i - 1] + 2 * y[i + 1] + k

    def apply(model, k):
        cells = model.cells(to, margin=1)
        model.store(to, cells, model[of][cells - 1] + 2 * model[of][cells + 1] + k)

    return neighbours, apply


def _part(start, stop):
    def part(fields, to, of):
        x, y = getattr(fields, to), getattr(fields, of)

        @ti.kernel
        def part(k: ti.i32):
            for i in range(start, stop):
                x[i] = y[i] + i * k

        cells = np.arange(start, stop, dtype=np.int32)
        return part, lambda model, k: model.store(to, cells, model[of][cells] + cells * k)

    return part


def prefix(fields, to, of):
    x = getattr(fields, to)

    @ti.kernel
    def prefix(k: ti.i32):
        for i in range(k):
            x[i] = i

    return prefix, lambda model, k: model.store(to, np.arange(k), np.arange(k))


def counted(fields, to, of):
    """Its bound is in a field, which it then changes."""
    x, count = getattr(fields, to), fields.count

    @ti.kernel
    def counted(k: ti.i32):
        for i in range(count[None]):
            x[i] += 3
        if k % 2:
            count[None] = k

    def apply(model, k):
        cells = np.arange(model["count"])
        model.store(to, cells, model[to][cells] + 3)
        model["count"][()] = k if k % 2 else model["count"]

    return counted, apply


def poke(fields, to, of):
    x, y = getattr(fields, to), getattr(fields, of)

    @ti.kernel
    def poke(k: ti.i32):
        x[k] = y[N - 1 - k] + 5

    return poke, lambda model, k: model.store(to, [k], model[of][[N - 1 - k]] + 5)


def add_up(fields, to, of):
    x, y, total = getattr(fields, to), getattr(fields, of), fields.total

    @ti.kernel
    def add_up(k: ti.i32):
        total[None] = k
        for i in y:
            total[None] += y[i]
        for i in x:
            x[i] ^= total[None]

    def apply(model, k):
        model["total"][()] = np.append(model[of], k).sum(dtype=np.int32)
        model.store(to, model.cells(to), model[to][model.cells(to)] ^ model["total"])

    return add_up, apply


def spread(fields, to, of):
    plane, y = fields.plane, getattr(fields, of)

    @ti.kernel
    def spread(k: ti.i32):
        plane[k, k % (2 * BLOCK)] = 1
        for i, j in plane:
            plane[i, j] += y[i] + j

    def apply(model, k):
        model["plane"][k, k % (2 * BLOCK)], model.active_in_plane[k, k % (2 * BLOCK)] = 1, True
        active = model.active_in_plane
        model["plane"][active] += (model[of][:, None] + np.arange(2 * BLOCK, dtype=np.int32))[active]

    return spread, apply


def interrupted(fields, to, of):
    """Two loops that fusion would like to join, with a store between them."""
    x = getattr(fields, to)

    @ti.kernel
    def interrupted(k: ti.i32):
        for i in range(N // 2):
            x[i] += k
        x[N - 1] = k
        for i in range(N // 2):
            x[i] -= i

    def apply(model, k):
        cells = np.arange(N // 2, dtype=np.int32)
        model.store(to, [N - 1], k)
        model.store(to, cells, model[to][cells] + k - cells)

    return interrupted, apply


def show(fields, to, of):
    x = getattr(fields, to)

    @ti.kernel
    def show(k: ti.i32):
        print(k, x[k])

    return show, lambda model, k: model.printed.append(f"{k} {model[to][k]}")


def _node_for(name):
    return name if name in "prm" else "p"


def release(fields, to, of):
    node = fields.nodes[_node_for(to)]

    @ti.kernel
    def release(k: ti.i32):
        ti.deactivate(node, k)

    return release, lambda model, k: model.deactivate(_node_for(to), k)


def release_all(fields, to, of):
    def apply(model, k):
        for cell in range(N):
            model.deactivate(_node_for(to), cell)

    return lambda k: fields.nodes[_node_for(to)].deactivate_all(), apply


def from_python(fields, to, of):
    return lambda k: getattr(fields, to).__setitem__(k, 7), lambda model, k: model.store(to, [k], 7)


LOOPS = {
    kind.__name__: kind
    for kind in (fill, axpy, copy, restrict, neighbours, prefix, counted, add_up, spread, interrupted)
}
LOOPS |= {"whole": _part(0, N), "first_half": _part(0, N // 2), "last_three_quarters": _part(N // 4, N)}
OTHERS = {kind.__name__: kind for kind in (poke, show, release, release_all, from_python)}
PASSES = ["async_opt_fusion", "async_opt_listgen", "async_opt_activation_demotion", "async_opt_dse"]


@dataclass(frozen=True)
class LaunchCase:
    """Deferring never changes values, active cells or printed order."""

    sequence: tuple[tuple[str, str, str], ...]
    """The kind of each launch, and its two fields."""
    options: dict
    seed: int

    def check(self):
        ti.init(**self.options)
        try:
            with captured_output() as output:
                printed = self.run(random.Random(self.seed), Fields(), Model())
        finally:
            ti.reset()
        assert output.getvalue().splitlines() == printed

    def run(self, rng, fields, model):
        for name in "abcpqrm":
            for cell in rng.sample(range(N), 3):
                getattr(fields, name)[cell] = value = rng.randrange(1, 100)
                model.store(name, [cell], value)
        kernels = {launch: (LOOPS | OTHERS)[launch[0]](fields, *launch[1:]) for launch in self.sequence}
        for _ in range(3):  # with other arguments, and on the state that the last round left
            for launch, apply in map(kernels.get, self.sequence):
                launch(argument := rng.randrange(N))
                apply(model, argument)
            assert fields.state() == model.state()
        return model.printed

    def smaller(self):
        return (
            replace(self, sequence=self.sequence[:at] + self.sequence[at + 1 :]) for at in range(len(self.sequence))
        )


def random_case(rng):
    """A few kernels over few fields, so that they meet often."""
    names = rng.sample("abcpqrm", 3)
    kernels = [(kind, *rng.sample(names, 2)) for kind in (*rng.choices([*LOOPS], k=3), rng.choice([*OTHERS]))]
    options = dict.fromkeys(rng.sample(PASSES, rng.choice([0, 0, 1])), False)
    options |= {"async_mode": rng.random() < 0.6, "async_flush_every": rng.choice([0, 0, 0, 7])}
    return LaunchCase(tuple(rng.choices(kernels, k=rng.randrange(4, 9))), options, rng.getrandbits(32))
