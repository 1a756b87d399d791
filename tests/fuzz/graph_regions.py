"""Random structured programs, built of regions and held against the same statements in Python."""

import random
from dataclasses import dataclass, replace

import numpy as np
from building import nested, single
from support import graph, interpreted, mapped

import dataflow as df
from dataflow.sdfg.state import ConditionalBlock, ControlFlowRegion, LoopRegion
from dataflow.transformation import interstate
from dataflow.transformation.dataflow import MapToForLoop

SIZE = 7
KINDS = [getattr(interstate, name) for name in interstate.__all__] + [MapToForLoop]
KINDS += [interstate.LoopToMap, interstate.LoopUnroll, interstate.LoopPeeling, interstate.LoopLifting] * 2


class Writer:
    """Writes each statement twice: into a region, and as lines of Python."""

    def __init__(self, rng, region, counters=(), depth=0, in_loop=False):
        self.rng, self.region, self.counters, self.depth, self.in_loop = rng, region, counters, depth, in_loop
        self.last, self.lines = None, []

    def add(self, block, assignments=None):
        self.region.add_node(block, self.last is None, ensure_unique_name=True)
        if self.last is not None:
            self.region.add_edge(self.last, block, df.InterstateEdge(None, assignments))
        self.last = block
        return block

    def write(self):
        if self.region is self.region.sdfg:
            self.add(df.SDFGState())
            self.add(df.SDFGState(), {"k": "first"})
        kinds = [self.element] * 3 + [self.row, self.temporary, self.assignment]
        if self.depth < 3:
            kinds += [self.loop] * (5 - 2 * self.depth) + [self.conditional, self.conditional, self.group, self.call]
        for _ in range(self.rng.choice([1, 1, 2, 3]) + (self.depth == 0)):
            self.rng.choice(kinds)()
        return self.lines

    def inside(self, region, **changes):
        options = {"counters": self.counters, "in_loop": self.in_loop} | changes
        return Writer(self.rng, region, depth=self.depth + 1, **options)

    def index(self):
        return self.rng.choice([*self.counters[-1:] * 5, *self.counters, "0", f"k % {SIZE}"])

    def condition(self):
        return self.rng.choice([f"{self.index()} > 1", f"A[{self.index()}] % 2 == 0", "N < 3", "k != 1", "2 < 1"])

    def element(self):
        at, value = self.index(), self.index()
        read, written = (
            f"{self.rng.choice('AB')}[{self.rng.choice([at, self.index()])}]",
            f"{self.rng.choice('AB')}[{at}]",
        )
        single(self.add(df.SDFGState()), {"x": read}, f"y = (3*x + {value}) % 101", {"y": written})
        self.lines.append(f"{written} = (3*{read} + {value}) % 101")

    def row(self):
        name, value = self.rng.choice("AB"), self.index()
        mapped(self.add(df.SDFGState()), {"p": "0:N"}, {"x": f"{name}[p]"}, f"y = x + p*({value})", {"y": f"{name}[p]"})
        self.lines.append(f"{name}[:N] += np.arange(N)*({value})")

    def temporary(self):
        """A transient that is either set before it is read, or carried on from the time before."""
        name, at = self.region.sdfg.add_transient("t", [1], df.int64, find_new_name=True)[0], self.index()
        source = self.rng.choice([f"A[{at}]", f"{name}[0]"])
        single(self.add(df.SDFGState()), {"x": source}, "y = x + 1", {"y": f"{name}[0]"})
        single(self.add(df.SDFGState()), {"x": f"{name}[0]"}, "y = 2*x", {"y": f"B[{at}]"})
        self.lines += [f"{name} = own.setdefault({name!r}, [0])", f"{name}[0] = {source} + 1", f"B[{at}] = 2*{name}[0]"]

    def assignment(self):
        value = self.rng.choice(["k + 1", "2", self.index(), f"B[{self.index()}]"])
        self.add(df.SDFGState())
        self.add(df.SDFGState(), {"k": value})
        self.lines.append(f"k = {value}")

    def loop(self):
        rng, name = self.rng, f"i{self.depth}"
        forwards = [("0", "< N", 1), ("0", "< N", 1), ("1", "<= 3", 2), ("2", "< 3", 1)]
        first, test, step = rng.choice([*forwards, ("N", "> 0", -1), ("3", ">= max(N, 0)", -2)])
        inverted, early = rng.random() < 0.15, rng.random() < 0.5
        if inverted:
            first, test, step = "0", rng.choice(["< N", "< 2"]), 1
        test, update = f"{name} {test}", f"{name} += {step}"
        loop = self.add(LoopRegion("loop", test, name, f"{name} = {first}", update, inverted, None, early))
        body = self.inside(loop, counters=(*self.counters, name), in_loop=True).write()
        test, update = (
            f"if again and not ({test}): break" if inverted else f"if not ({test}): break",
            f"if again: {update}",
        )
        head = [test, update] if inverted and not early else [update, test]
        self.lines += [f"{name} = {first}", "for again in range(99):", *indented(head + body)]
        if rng.random() < 0.2:
            single(self.add(df.SDFGState()), {}, f"y = {name}", {"y": "B[6]"})
            self.lines.append(f"B[6] = {name}")

    def conditional(self):
        block = self.add(ConditionalBlock("choice"))
        for word in self.rng.choice([["if"], ["if"], ["if", "else"], ["if", "elif"], ["if", "elif", "else"]]):
            condition = None if word == "else" else self.condition()
            block.add_branch(condition, branch := ControlFlowRegion("branch"))
            inner = self.inside(branch)
            lines = inner.write() if self.rng.random() < 0.7 else []
            if jump := self.rng.choice([None] * 6 + ["return"] + ["break", "continue"] * 2 * self.in_loop):
                inner.add(getattr(df.sdfg.state, f"{jump.title()}Block")(jump))
            self.lines += [f"{word} {condition or ''}:", *indented([*lines, jump or "pass"])]

    def group(self):
        self.lines += self.inside(self.add(ControlFlowRegion("group"))).write()

    def call(self):
        inner = new_graph()
        body = self.inside(inner, in_loop=False).write()
        whole = {name: name for name in "AB"}
        nested(self.add(df.SDFGState()), inner, whole, whole, {"first": "k"})
        self.lines += ["def inner(k, own):", *indented(body), "inner(k, {})"]


def indented(lines):
    return [f"    {line}" for line in lines]


def new_graph():
    return graph(symbols=["N", "first"], A=([SIZE], df.int64), B=([SIZE], df.int64))


def random_program(seed):
    sdfg = new_graph()
    return sdfg, "\n".join(["def program(A, B, N, k, own):", *indented(Writer(random.Random(seed), sdfg).write())])


def change(sdfg, rng):
    """One random change. Returns its name, if it applied."""
    if rng.random() < 0.25:
        regions = [block for block in sdfg.all_control_flow_blocks(recursive=True) if hasattr(block, "inline")]
        return regions and rng.choice(regions).inline()[0] and "inline"
    if rng.random() < 0.1:
        return sdfg.simplify() and "simplify"
    kind = rng.choice(KINDS)
    options = {"count": rng.choice([1, 2]), "begin": rng.random() < 0.5} if kind is interstate.LoopPeeling else None
    return sdfg.apply_transformations(kind, options) and kind.__name__


@dataclass(frozen=True)
class RegionsCase:
    seed: int
    tries: int

    def check(self, compiles=True):
        (sdfg, source), rng, names = random_program(self.seed), random.Random(self.seed), {"np": np}
        found, expected = ({"A": np.arange(SIZE) * 5 % 7, "B": np.arange(SIZE) + 9} for _ in range(2))
        symbols = {"N": self.seed % 6, "first": 1}
        exec(source, names)
        names["program"](**expected, N=symbols["N"], k=1, own={})
        applied = [name for _ in range(self.tries) if (name := change(sdfg, rng))]
        sdfg(**found, **symbols) if compiles else interpreted(sdfg, **found, **symbols)
        assert all(np.array_equal(found[name], expected[name]) for name in "AB"), applied
        return applied

    def smaller(self):
        return (replace(self, tries=tries) for tries in range(self.tries))

    def __str__(self):
        return f"{random_program(self.seed)[1]}\n# {self!r}"


def random_case(rng):
    return RegionsCase(rng.getrandbits(32), rng.choice([0, 0, 2, 4]))
