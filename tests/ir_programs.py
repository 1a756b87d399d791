"""Programs written straight in the IR, and the check that optimising and compiling them keeps their results."""

import numpy as np

from codegen.expr import FLOAT64, INT64, Const, op
from dataflow.compiler.algebra.poly import as_poly, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.explanation import Explanation
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.ir.traversal import walk
from dataflow.compiler.options import Options
from dataflow.compiler.pipeline import make_safe, optimise
from dataflow.runtime.build import compiled

N, M, i, j, k, t = map(var, "NMijkt")


def array(name, *shape, dtype=FLOAT64, **options):
    shape = tuple(map(as_poly, shape))
    return ir.Container(name, np.dtype(dtype), shape, ir.row_major(shape), **options)


class Builder:
    """`store` takes a function of `load`, so that a statement reads like the formula that it is."""

    def __init__(self, *arguments):
        self.arguments, self.containers, self.count = arguments, {one.name: one for one in arguments}, 0

    def allocate(self, container):
        self.containers[container.name] = container
        return (ir.Allocate(container),)

    def load(self, into, name, *index):
        self.count += 1
        dtype = self.containers[name].dtype
        into.append(ir.Load(f"value{self.count}", ir.Element(name, tuple(map(as_poly, index))), dtype))
        return ir.reference(into[-1].name, dtype)

    def store(self, name, index, formula, reduction=None):
        loads = []
        value = formula(lambda *element: self.load(loads, *element))
        return (*loads, ir.Store(ir.Element(name, tuple(map(as_poly, index))), value, reduction))

    def program(self, *blocks):
        names = sorted({name for one in self.arguments for size in one.shape for name in size.symbols})
        return ir.Program("test", self.arguments, tuple((name, INT64) for name in names), sum(blocks, ()))


def _span(ends):
    return Span.of_slice(*map(as_poly, ends if isinstance(ends, tuple) else (0, ends)))


def over(*blocks, **ranges):
    return (ir.Map(tuple((name, _span(ends)) for name, ends in ranges.items()), sum(blocks, ())),)


def loop(*blocks, **one_range):
    ((name, ends),) = one_range.items()
    return (ir.Loop(name, _span(ends), sum(blocks, ())),)


def add(*values):
    return values[0] if len(values) == 1 else op("add", add(*values[:-1]), values[-1])


def times(left, right):
    return op("multiply", left, Const(right, left.dtype) if isinstance(right, int | float) else right)


def count(program, kind):
    return sum(isinstance(statement, kind) for statement in walk(program.body))


def random_arrays(program, sizes, seed=0):
    rng = np.random.default_rng(seed)
    shapes = {one: tuple(size.evaluate(sizes) for size in one.shape) for one in program.arguments}
    return {one.name: rng.integers(0, 2 if one.role else 4, shape).astype(one.dtype) for one, shape in shapes.items()}


def kept(program, options=Options(), in_c=True, **sizes):  # noqa: B008
    """The optimised program, after holding it and its C against the interpreter."""
    better = optimise(make_safe(program), options, log := Explanation())
    expected, interpreted, run = (random_arrays(program, sizes) for _ in range(3))
    interpret(program, expected, sizes)
    interpret(better, interpreted, sizes)
    if in_c:
        compiled(program, ())(**run)
    for name, values in expected.items():
        for found in (interpreted, run)[: 1 + in_c]:
            np.testing.assert_allclose(found[name], values, rtol=1e-9 * values.dtype.itemsize, err_msg=f"{name}\n{log}")
    return better
