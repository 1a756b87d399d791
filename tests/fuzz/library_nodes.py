"""A built-in library node on random windows of arrays, which may overlap, against NumPy."""

import random
from dataclasses import dataclass, replace

import numpy as np

import dataflow as df
from dataflow.libraries import blas, linalg, standard


def _with(node, **properties):
    for name, value in properties.items():
        setattr(node, name, value)
    return node


def _operations(rng):
    """Each is a node, its inputs' shapes, and what it gives for those and for the output's old values."""
    n, m, k, alpha, beta = *(rng.randint(2, 4) for _ in "nmk"), rng.choice([1, -2, 0.5]), rng.choice([0, 0, 1, 3])
    ta, tb, cin = rng.random() < 0.5, rng.random() < 0.5, rng.choice([(n, m), (1, 1, m), (1, n, 1)])
    a, b = (n, k)[:: 1 - 2 * ta], (k, m)[:: 1 - 2 * tb]
    left, right = rng.choice([((n, k), (k, m)), ((k,), (k, m)), ((n, k), (k,)), ((k,), (k,)), ((2, n, k), (k, m))])

    def turned(x, is_turned):
        return x.mT if is_turned else x

    return [
        (
            blas.MatMul("node", None, alpha, beta),
            {"_a": left, "_b": right},
            lambda x, y, old: alpha * x @ y + beta * old,
        ),
        (
            blas.Gemm("node", None, ta, tb, alpha, 2),
            {"_a": a, "_b": b, "_cin": cin},
            lambda x, y, z, old: alpha * turned(x, ta) @ turned(y, tb) + 2 * z,
        ),
        (
            _with(blas.BatchedMatMul("node"), transA=ta, transB=tb, beta=beta),
            {"_a": (2, *a), "_b": (2, *b)},
            lambda x, y, old: turned(x, ta) @ turned(y, tb) + beta * old,
        ),
        (
            blas.Gemv("node", None, ta, alpha, 2),
            {"_A": a, "_x": (k,), "_y": (n,)},
            lambda x, y, z, old: alpha * turned(x, ta) @ y + 2 * z,
        ),
        (blas.Dot("node", k - 1), {"_x": (k,), "_y": (k,)}, lambda x, y, old: x[:-1] @ y[:-1]),
        (blas.Axpy("node", alpha), {"_x": (k,), "_y": (k,)}, lambda x, y, old: alpha * x + y),
        (
            blas.Ger("node", alpha=alpha),
            {"_A": (n, m), "_x": (n,), "_y": (m,)},
            lambda z, x, y, old: alpha * np.outer(x, y) + z,
        ),
        (
            _with(blas.Einsum("node", ["x", "y"], ["z"]), einsum_str="ijk,kj->ji", beta=beta),
            {"x": (n, m, k), "y": (k, m)},
            lambda x, y, old: np.einsum("ijk,kj->ji", x, y) + beta * old,
        ),
        (standard.Transpose("node"), {"_inp": (n, m)}, lambda x, old: x.T),
        (
            standard.TensorTranspose("node", [2, 0, 1], alpha, beta),
            {"_inp_tensor": (n, m, k)},
            lambda x, old: alpha * x.transpose(2, 0, 1) + beta * old,
        ),
        (standard.Reduce("node", "lambda a, b: a + b"), {None: (n, m)}, lambda x, old: x.sum() + old),
        (linalg.Solve("node"), {"_ain": (n, n), "_bin": (n, m)}, lambda x, y, old: np.linalg.solve(x, y)),
        (linalg.Inv("node"), {"_ain": (n, n)}, lambda x, old: np.linalg.inv(x)),
        (linalg.Det("node"), {"_a": (n, n)}, lambda x, old: np.linalg.det(x)),
    ]


def _operation(seed):
    rng = random.Random(seed)
    return rng.choice(_operations(rng))


def _window(rng, shape):
    """An array's name, and an index that takes that shape out of its three dimensions."""
    sizes = list(shape)
    while len(sizes) < 3:
        sizes.insert(rng.randint(0, len(sizes)), None)
    index = []
    for size in sizes:
        first, step = rng.randint(0, 1), rng.choice([1, 1, 2])
        span = None if size is None else slice(first, first + (size - 1) * step + 1, step)
        index.append(first if size is None else slice(size + first, first, -1) if rng.random() < 0.1 else span)
    return rng.choice("AB"), tuple(index)


def _memlet(name, index):
    parts = (str(at) if isinstance(at, int) else f"{at.start}:{at.stop}:{at.step}" for at in index)
    return df.Memlet(f"{name}[{', '.join(parts)}]")


@dataclass(frozen=True)
class Case:
    seed: int
    """Which operation, with which sizes."""
    inputs: dict
    output: tuple
    is_expanded: bool

    def __str__(self):
        node = _operation(self.seed)[0]
        return f"{type(node).__name__} {vars(node)}\n{self.inputs} -> {self.output}, {self.is_expanded=}"

    def smaller(self):
        if self.is_expanded:
            yield replace(self, is_expanded=False)

    def graph(self):
        sdfg, node = df.SDFG("library"), _operation(self.seed)[0]
        sdfg.add_array("A", ["N", 8, 8], df.float64)
        sdfg.add_array("B", [8, 8, 8], df.float64, strides=[1, 8, 64])
        state = sdfg.add_state()
        state.add_node(node)
        for connector, (name, index) in self.inputs.items():
            state.add_edge(state.add_read(name), None, node, connector, _memlet(name, index))
        connector = next(iter(node.out_connectors), None)
        state.add_edge(node, connector, state.add_write(self.output[0]), None, _memlet(*self.output))
        if self.is_expanded:
            node.expand(sdfg, state)
        return sdfg

    def check(self):
        first, second = np.random.default_rng(0).normal(size=(2, 8, 8, 8))
        arrays = {"A": first, "B": np.asfortranarray(second)}
        expected = {name: array.copy() for name, array in arrays.items()}
        operands = [arrays[name][index] for name, index in (*self.inputs.values(), self.output)]
        expected[self.output[0]][self.output[1]] = _operation(self.seed)[2](*operands)
        self.graph()(**arrays, N=8)
        for name, array in arrays.items():
            np.testing.assert_allclose(array, expected[name], rtol=1e-7, atol=1e-9, err_msg=name)


def random_case(rng):
    _, shapes, reference = _operation(seed := rng.getrandbits(32))
    samples = [np.random.default_rng(0).random(shape) for shape in shapes.values()]
    inputs = {connector: _window(rng, shape) for connector, shape in shapes.items()}
    return Case(seed, inputs, _window(rng, np.shape(reference(*samples, 0))), rng.random() < 0.3)
