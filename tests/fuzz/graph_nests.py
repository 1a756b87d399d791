"""Graphs of loops, branches, maps and nested graphs, built from Python source and held against Python running it."""

import ast
import random
from dataclasses import dataclass, replace

import numpy as np
from numpy_support import defined

import dataflow as df
from fuzz.cases import SkippedError, compiled_source, exact_dtype, with_fewer_lines
from fuzz.loop_nests import SHAPES, USUAL_COUNTERS, NestWriter, random_call, with_simpler_calls, words_in
from fuzz.transformations import transformed

_SHAPES = SHAPES | {"at": "n"}


class GraphWriter(NestWriter):
    """`each` is `range` to Python, and a map in the graph."""

    def loop_header(self, counter, bounds):
        return f"for {counter.name} in {'each' if self.chance(0.75) else 'range'}({bounds}):"

    def statements(self, count):
        for _ in range(count):
            kind = self.rng.random()
            if kind < 0.12 and not self.depth:
                counter, bounds = self.counted("p")
                with self.block(f"for {counter.name} in range({bounds}):", counter):
                    self.statements(2)
            elif kind < 0.2 and not self.depth:
                self.branch(self.sweep)
            else:
                self.sweep()


class _Builder:
    """Adds a state or a few for each statement."""

    def __init__(self, name, arrays, dtype, transients=()):
        self.sdfg, self.dtype = df.SDFG(name), dtype
        for array in sorted(arrays):
            kind = df.int64 if array == "at" else getattr(df, dtype)
            self.sdfg.add_array(array, list(_SHAPES[array]), kind, transient=array in transients)
        self.last = self.sdfg.add_state(is_start_block=True)

    def state(self, condition="1", after=None):
        new = self.sdfg.add_state()
        self.sdfg.add_edge(after or self.last, new, df.InterstateEdge(condition))
        self.last = new
        return new

    def block(self, statements):
        for node in statements:
            if isinstance(node, ast.If):
                self.branch(node)
            elif isinstance(node, ast.For) and node.iter.func.id == "range":
                self.loop(node)
            else:
                self.map(node)

    def branch(self, node):
        fork, ends, test = self.state(), [], ast.unparse(node.test)
        for arm, condition in ((node.body, test), (node.orelse, f"not ({test})")):
            self.state(condition, fork)
            self.block(arm)
            ends.append(self.last)
        self.sdfg.add_edge(ends[0], self.state(), df.InterstateEdge())

    def loop(self, node):
        (start, stop, step), name = _bounds(node), node.target.id
        before, self.last = self.state(), self.sdfg.add_state()
        first = self.last
        self.block(node.body)
        test = f"{name} {'>' if step.startswith('-') else '<'} {stop}"
        self.last = self.sdfg.add_loop(before, first, None, name, start, test, f"{name} + {step}", self.last)[2]

    def map(self, node):
        """Maps directly inside each other are one. Around anything but one assignment, they hold a nested graph."""
        ranges, body = {}, [node]
        while len(body) == 1 and isinstance(loop := body[0], ast.For) and loop.iter.func.id == "each":
            ranges[loop.target.id], body = ":".join(_bounds(loop)), loop.body
        if len(body) == 1 and isinstance(body[0], ast.Assign | ast.AugAssign):
            self.tasklet(ranges or {"once": "0:1"}, body[0])
            return
        accesses = [part for statement in body for part in ast.walk(statement) if isinstance(part, ast.Subscript)]
        used = {access.value.id for access in accesses}
        written = {access.value.id for access in accesses if isinstance(access.ctx, ast.Store)}
        inner, state = _Builder("inner", used, self.dtype), self.state()
        inner.block(body)
        entry, exit = state.add_map("step", ranges)
        nested = state.add_nested_sdfg(inner.sdfg, None, used, written)
        for name in sorted(used):
            state.add_memlet_path(state.add_read(name), entry, nested, dst_conn=name, memlet=df.Memlet(name))
        for name in sorted(written):
            state.add_memlet_path(nested, exit, state.add_write(name), src_conn=name, memlet=df.Memlet(name))

    def tasklet(self, ranges, node):
        inputs = {}

        class Connectors(ast.NodeTransformer):
            def visit_Subscript(self, access):
                inputs[name := f"in{len(inputs)}"] = df.Memlet(ast.unparse(access))
                return ast.Name(name)

        code = ast.unparse(Connectors().visit(node.value))
        if isinstance(node, ast.Assign):
            output = df.Memlet(ast.unparse(node.targets[0]))
        else:
            output = df.Memlet(ast.unparse(node.target), wcr=f"lambda a, b: a {'-+'[isinstance(node.op, ast.Add)]} b")
        self.state().add_mapped_tasklet("step", ranges, inputs, f"out = {code}", {"out": output}, external_edges=True)


def _bounds(loop):
    given = [ast.unparse(argument) for argument in loop.iter.args]
    return [*["0"] * (len(given) == 1), *given, "1"][:3]


@dataclass(frozen=True)
class GraphCase:
    lines: tuple[str, ...]
    transients: frozenset[str]
    dtype: str
    calls: tuple
    by_hand: int | None
    """The seed of some transformations to apply first."""

    @property
    def arrays(self):
        return [name for name in _SHAPES if name in words_in(self.lines)]

    @property
    def source(self):
        return f"def program({', '.join([*self.arrays, 'n, m, p, each=range'])}):\n    " + "\n    ".join(self.lines)

    def results(self, function, dtype, is_reference):
        found = []
        for call in self.calls:
            given = call.arguments(dtype)
            arrays = {name: given[name] for name in self.arrays if name not in self.transients}
            zeros = {name: 0 * given[name] for name in self.arrays if name in self.transients and is_reference}
            function(**arrays, **zeros, n=call.n, m=call.m, p=call.p)
            found += [*arrays.values(), *[zeros.get(name) for name in self.arrays if name in self.transients]]
        return found

    def graph(self, dtype):
        builder = _Builder("program", self.arrays, dtype, self.transients)
        for name in "nmp":
            if name not in builder.sdfg.symbols:
                builder.sdfg.add_symbol(name, df.int64)
        builder.block(ast.parse("\n".join(self.lines)).body)
        return builder.sdfg

    def check(self):
        compiled_source(self.source)
        program = defined(self.source)
        try:
            with np.errstate(all="ignore"):
                dtype = exact_dtype(self.dtype, lambda dtype: self.results(program, dtype, True))
                expected = self.results(program, dtype, True)
        except NameError:
            raise SkippedError("Python raises NameError") from None
        sdfg = self.graph(dtype)
        applied = [] if self.by_hand is None else transformed(sdfg, random.Random(self.by_hand))
        for ours, theirs in zip(self.results(sdfg.compile(), dtype, False), expected, strict=True):
            assert ours is None or np.array_equal(ours, theirs), f"{ours} for {theirs}, after {applied}"

    def smaller(self):
        yield from [replace(self, by_hand=None)] * (self.by_hand is not None)
        yield from (replace(self, calls=calls) for calls in with_simpler_calls(self.calls))
        yield from (replace(self, lines=lines) for lines in with_fewer_lines(self.lines))
        yield from (replace(self, transients=self.transients - {name}) for name in sorted(self.transients))

    def __str__(self):
        return f"{self.source}\n# on {self.dtype}, transients {sorted(self.transients)}, {self.calls}, {self.by_hand=}"


def random_case(rng, counter_names=USUAL_COUNTERS):
    writer = GraphWriter(rng, counter_names)
    writer.statements(rng.randint(2, 4))
    transients = frozenset(name for name in writer.arrays if name != writer.latest and rng.random() < 0.4)
    by_hand = rng.randrange(10**6) if rng.random() < 0.1 else None
    calls = random_call(rng), random_call(rng)
    return GraphCase(tuple(writer.lines), transients, rng.choice(["float64", "int64"]), calls, by_hand)
