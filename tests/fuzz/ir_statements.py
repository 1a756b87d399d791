"""Seeded random programs in the IR, as a front end might write them: any type, any control flow, indices from data."""

import random
from dataclasses import dataclass, replace

import numpy as np

from codegen.expr import BOOL, INT64, Const, Op, cast, op
from dataflow.compiler.algebra.poly import ONE, ZERO, as_poly, minimum, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.interpreter import interpret
from dataflow.compiler.ir.printer import format_program
from dataflow.compiler.ir.traversal import blocks_of
from dataflow.compiler.ir.verifier import VerificationError, verify
from dataflow.runtime.build import compiled
from fuzz.cases import SkippedError, captured_output

N = var("N")
TYPES = [np.dtype(name) for name in ("bool", "int8", "int32", "int64", "uint8", "uint64", "float32", "float64")]
NUMBERS = {"b": [False, True], "i": [0, 1, -1, 2, -7, 100], "u": [0, 1, 3, 200], "f": [0.0, -0.0, 0.1, -2.5, 3.0]}
INTEGER = "add subtract multiply floor_divide remainder minimum maximum bitwise_and bitwise_xor left_shift right_shift"
OPERATIONS = {
    "b": "add multiply minimum fmax bitwise_xor logical_and logical_or logical_xor logical_not invert absolute",
    "i": f"{INTEGER} negative absolute invert sign gcd fmod",
    "u": f"{INTEGER} negative invert power",
    "f": "add subtract multiply minimum maximum negative absolute floor rint sign",
}


def array(name, dtype, *shape, **options):
    shape = tuple(map(as_poly, shape))
    return ir.Container(name, np.dtype(dtype), shape, ir.row_major(shape), **options)


ARGUMENTS = (
    array("A", "float64", N, N),
    array("x", "float32", N),
    array("k", "int64", N),
    array("lambda", "int32", N, 2),
    array("flags@1", "bool", N),
    array("total", "uint8"),
)
SYMBOLS = (("N", INT64), ("scale", np.dtype("float32")))


class Writer:
    """Knows what is in scope: values, the indices that lie in `0:N`, containers and labels."""

    def __init__(self, rng, outer=None):
        self.rng, self.block = rng, []
        self.count = outer.count if outer else [0]
        self.values = list(outer.values) if outer else [ir.reference(*symbol) for symbol in SYMBOLS]
        self.indices = list(outer.indices) if outer else [ZERO, N - 1]
        self.containers = list(outer.containers if outer else ARGUMENTS)
        self.labels = list(outer.labels) if outer else []
        self.depth = outer.depth + 1 if outer else 0

    def fresh(self):
        self.count[0] += 1
        return f"{self.rng.choice(['i', 'x', 'np', 'a b', 'min'])}@{self.count[0]}"

    def value(self, dtype, depth=2):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.15:
            return Const(rng.choice(NUMBERS[dtype.kind]), dtype)
        if depth == 0 or kind < 0.35:
            return cast(rng.choice(self.values[-6:]), dtype)
        if kind < 0.45:
            return op("where", self.value(BOOL, depth - 1), self.value(dtype, depth - 1), self.value(dtype, depth - 1))
        if dtype == BOOL and kind < 0.8:
            compared = rng.choice(TYPES)
            return op(rng.choice(["less", "equal", "greater_equal"]), *(self.value(compared, depth - 1) for _ in "ab"))
        name = rng.choice(OPERATIONS[dtype.kind].split())
        result = op(name, *(self.value(dtype, depth - 1) for _ in range(getattr(np, name).nin)))
        return Op("cast", (result,), INT64) if dtype == INT64 else result

    def element(self, container):
        index = [self.rng.choice(self.indices[-3:]) for _ in container.shape]
        fitted = tuple(at if size == N else at % size for at, size in zip(index, container.shape, strict=True))
        return ir.Element(container.name, fitted, ir.Origin("the test", spelling="an element"))

    def inner(self, prepare=lambda writer: None):
        prepare(writer := Writer(self.rng, self))
        return writer.statements(self.rng.randint(1, 4))

    def statements(self, count):
        simple = [self.load, self.load, self.store, self.store, self.store, self.let, self.index, self.allocate]
        compound = [self.map, self.loop, self.branch, self.labelled, self.repeat, self.view, self.effect]
        for _ in range(count):
            self.rng.choice(
                simple
                + compound * (self.depth < 3)
                + [self.map, self.map, self.sweeps] * (self.depth == 0)
                + [self.leave]
            )()
        self.store()
        return tuple(self.block)

    def load(self):
        container = self.rng.choice(self.containers[-7:])
        self.block.append(ir.Load(name := self.fresh(), self.element(container), container.dtype))
        self.values.append(ir.reference(name, container.dtype))

    def store(self):
        container = self.rng.choice([one for one in self.containers if one.values is None][-8:])
        reductions = [None, None, None, "add", "maximum", "bitwise_or" if container.dtype.kind != "f" else "minimum"]
        value = self.value(self.rng.choice([container.dtype, self.rng.choice(TYPES)]))
        self.block.append(ir.Store(self.element(container), value, self.rng.choice(reductions)))

    def let(self):
        self.block.append(ir.Let(name := self.fresh(), value := self.value(self.rng.choice(TYPES))))
        self.values.append(ir.reference(name, value.dtype))

    def index(self):
        self.block.append(ir.Let(name := self.fresh(), cast(self.value(np.dtype("int8")), INT64)))
        self.indices.append(var(name) % N)

    def allocate(self):
        name, dtype, size = self.fresh(), self.rng.choice(TYPES), self.rng.choice(self.indices) + 1
        container = self.rng.choice(
            [array(name, dtype, kind="cell")] * 3
            + [array(name, dtype, N), array(name, dtype, size), array(name, "int8", 3, values=(4, -5, 6))]
        )
        self.block.append(ir.Allocate(container))
        self.containers.append(container)
        self.load()

    def view(self):
        container, at = array(self.fresh(), "float64", N), var(ir.view_axis(0))
        self.block.append(ir.View(container, ir.Element("A", (N - 1 - at, self.rng.choice(self.indices))), ()))
        self.containers.append(container)

    def effect(self):
        if self.rng.random() < 0.6:
            self.block.append(ir.Print("'%lld' \"%%\"\\\n", (self.value(INT64),)))
            return
        fault = ir.Fault(ArithmeticError, ("{it's} ", self.indices[-1], '"\n'))
        self.block.append(ir.Check(op("not_equal", self.value(INT64), Const(2, INT64)), fault))

    def counted(self):
        last = self.rng.choice(self.indices)
        spans = [Span.of_size(N), Span(ZERO, last), Span(N - 1, last, -ONE), Span(last, minimum(N - 1, 3), ONE + 1)]
        name = self.fresh()

        def prepare(writer):
            writer.indices.append(var(name))
            writer.values.append(ir.Index(var(name)))

        return name, self.rng.choice(spans), prepare

    def map(self):
        name, span, prepare = self.counted()
        body = self.inner(lambda writer: (prepare(writer), writer.labels.clear()))
        self.block.append(ir.Map(((name, span),), body))

    def sweeps(self):
        """Neighbouring maps over all of the matrix, which fusion and interchange are tempted by."""
        for has_effect in self.rng.choice([[False], [False, False], [True, False], [False, True], [True, True]]):
            names = self.fresh(), self.fresh()
            writer = Writer(self.rng, self)
            writer.indices, writer.labels, writer.depth = [var(name) for name in names], [], 3
            element = writer.element(ARGUMENTS[0])
            writer.block.append(ir.Load(name := self.fresh(), element, ARGUMENTS[0].dtype))
            writer.values.append(ir.reference(name, ARGUMENTS[0].dtype))
            if has_effect:
                writer.effect()
            self.block.append(ir.Map(tuple((name, Span.of_size(N)) for name in names), writer.statements(0)))
            self.rng.choice([self.effect, self.effect, self.load, lambda: None])()

    def loop(self):
        name, span, prepare = self.counted()
        self.block.append(ir.Loop(name, span, self.inner(prepare)))

    def branch(self):
        self.block.append(ir.Branch(self.value(BOOL), self.inner(), self.inner() if self.rng.random() < 0.5 else ()))

    def labelled(self):
        label = self.fresh()
        body = self.inner(lambda writer: writer.labels.append(label))
        self.block.append(ir.Labelled(label, body[: self.rng.choice([-1, None])]))

    def leave(self):
        if self.labels:
            self.block.append(ir.Branch(self.value(BOOL), (ir.Leave(self.rng.choice(self.labels)),)))

    def repeat(self):
        label, cell, trips = self.fresh(), self.fresh(), self.fresh()
        head = (
            ir.Load(trips, ir.Element(cell), INT64),
            ir.Branch(op("greater", ir.Index(var(trips)), Const(1, INT64)), (ir.Leave(label),)),
            ir.Store(ir.Element(cell), Const(1, INT64), "add"),
        )
        body = self.inner(lambda writer: writer.labels.append(label))
        self.block += [ir.Allocate(array(cell, INT64, kind="cell")), ir.Labelled(label, (ir.Repeat((*head, *body)),))]


def random_program(seed):
    rng = random.Random(seed)
    return ir.Program("random program", ARGUMENTS, SYMBOLS, Writer(rng).statements(rng.randint(3, 7)))


def random_arrays(seed, size):
    rng = np.random.default_rng(seed)
    shapes = {c.name: tuple(length.evaluate({"N": size}) for length in c.shape) for c in ARGUMENTS}
    return {c.name: np.array(rng.integers(0, 9, shapes[c.name]) % 6).astype(c.dtype) for c in ARGUMENTS}


def _with_fewer_statements(block):
    for at, statement in enumerate(block):
        options = [(), *blocks_of(statement)]
        if not isinstance(statement, ir.Repeat):  # which might lose its way out
            for part, inner in zip(("body", "otherwise"), blocks_of(statement), strict=False):
                options += [(replace(statement, **{part: fewer}),) for fewer in _with_fewer_statements(inner)]
        yield from ((*block[:at], *option, *block[at + 1 :]) for option in options)


@dataclass(frozen=True)
class ProgramCase:
    """Held against the interpreter, on the program as it was written."""

    program: ir.Program
    size: int

    def check(self):
        try:
            verify(self.program)
        except VerificationError:
            raise SkippedError("it is malformed") from None
        symbols, (found, expected) = {"N": self.size, "scale": 1.5}, (random_arrays(1, self.size) for _ in range(2))
        function = compiled(self.program, contract="sums")
        try:
            printed = interpret(self.program, expected, symbols).printed
        except ArithmeticError:
            with captured_output(), np.testing.assert_raises(ArithmeticError):
                function(**found, **symbols)
            return
        with captured_output() as output:
            function(**found, **symbols)
        assert output.getvalue() == printed
        for name, values in expected.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-5, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], values, err_msg=name)

    def smaller(self):
        return (replace(self, program=replace(self.program, body=b)) for b in _with_fewer_statements(self.program.body))

    def __str__(self):
        return f"{format_program(self.program)}\n# with N = {self.size}"


def random_case(rng):
    return ProgramCase(random_program(rng.getrandbits(32)), rng.randint(2, 5))
