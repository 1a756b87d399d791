"""Seeded random programs over integer matrices: chains of maps, copies and reductions, in loops and nested graphs."""

import random
from dataclasses import dataclass, replace

import numpy as np
from support import interpreted

import dataflow as df
from dataflow.compiler.ir.printer import format_program
from dataflow.sdfg.to_ir.graph import to_ir
from fuzz.edits import edited, through_a_reference
from fuzz.transformations import transformed

ARGUMENTS, TRANSIENTS = "ABC", "TUV"
WHOLE, INNER = {"i": "0:N", "j": "0:N"}, {"i": "1:N - 1", "j": "1:N - 1"}
MOST_STEPS = 6
SUM = "lambda a, b: a + b"


def new_graph(transients=TRANSIENTS):
    sdfg = df.SDFG("program")
    for name in ARGUMENTS + TRANSIENTS:
        sdfg.add_array(name, ["N", "N"], df.int64, transient=name in transients)
    return sdfg


class Flow:
    """Adds steps to one state in program order, with the edges that keep them so."""

    def __init__(self, state):
        self.state, self.latest, self.last = state, {}, None

    def source(self, name):
        return self.latest.setdefault(name, self.latest.get(name) or self.state.add_read(name))

    def target(self, name, head):
        if self.last is not None and not self.state.edges_between(self.last, head):
            self.state.add_nedge(self.last, head, df.Memlet())
        self.last = self.latest[name] = self.state.add_write(name)
        return self.last


def random_map(rng, flow, reads, write, counter):
    ranges = rng.choice(
        [
            WHOLE,
            WHOLE,
            WHOLE,
            INNER,
            INNER,
            {"i": "0:N", "j": "0:i + 1"},
            {"i": "N - 1:-1:-1", "j": "0:N:2"},
            {"i": "0:3", "j": "0:2"},
        ]
    )
    places = ["i, j"] * 5 + ["j, i", "i, 0"] + ["i - 1, j", "i, j + 1", "i + 1, j - 1"] * (ranges is INNER)
    written, wcr = rng.choice(
        [("i, j", None)] * 7 + [("j, i", None), ("i, 0", SUM), ("0, j", SUM), ("i, j", SUM), ("i, 0", None)]
    )
    if counter and rng.random() < 0.6:
        ranges, places, written = {"j": "0:N"}, ["t, j", "t, j", "j, t", "0, j"], "t, j"
    if rng.random() < 0.3:
        ranges = {name.replace("i", "p"): text.replace("i", "p") for name, text in ranges.items()}
        places, written = [place.replace("i", "p") for place in places], written.replace("i", "p")
    code = rng.choice(["x + y", "3*x - y", f"x + y*{next(iter(ranges))}", "max(x, y) + 1", "x if j % 2 else y"])
    items = list(ranges.items())
    state = flow.state
    maps = [state.add_map("step", part) for part in rng.choice([[items], [items], [[item] for item in items]])]
    entries, exits = [entry for entry, _ in maps], [exit for _, exit in reversed(maps)]
    last = first = state.add_tasklet("work", {"x", "y"}, {"z"}, f"z = {code}")
    for connector, name in zip("xy", reads, strict=True):
        memlet = df.Memlet(f"{name}[{rng.choice(places)}]")
        state.add_memlet_path(flow.source(name), *entries, first, dst_conn=connector, memlet=memlet)
    if rng.random() < 0.3:
        last = state.add_tasklet("more", {"x"}, {"z"}, "z = x + 2")
        state.add_edge(first, "z", last, "x", df.Memlet())
    memlet = df.Memlet(f"{write}[{written}]", wcr=wcr)
    state.add_memlet_path(last, *exits, flow.target(write, entries[0]), src_conn="z", memlet=memlet)


def random_step(rng, flow, reads, write, counter, depth):
    kind, state = rng.random(), flow.state
    if kind > (0.7 if reads[0] in TRANSIENTS else 0.88) and reads[0] != write:
        source = flow.source(reads[0])
        before, flow.last = flow.last, None
        target = flow.target(write, None)
        state.add_nedge(source, target, df.Memlet(reads[0]))
        if before not in (None, source):
            state.add_nedge(before, target, df.Memlet())
    elif kind < 0.06:
        node = state.add_reduce(SUM, [rng.randrange(2)], rng.choice([0, None]))
        state.add_nedge(flow.source(reads[0]), node, df.Memlet(reads[0]))
        state.add_nedge(node, flow.target(write, node), df.Memlet(f"{write}[0, 0:N]"))
    elif kind < 0.18 and depth < 2:
        inner = df.SDFG("inner")
        for name in sorted({*reads, write}):
            inner.add_array(name, ["N", "N"], df.int64)
        random_step(rng, Flow(inner.add_state()), reads, write, counter, depth + 1)
        node = state.add_nested_sdfg(inner, None, set(reads), {write})
        for name in sorted(set(reads)):
            state.add_edge(flow.source(name), None, node, name, df.Memlet(name))
        state.add_edge(node, write, flow.target(write, node), None, df.Memlet(write))
    else:
        random_map(rng, flow, reads, write, counter)


def random_program(seed, dropped=frozenset()):
    rng, sdfg = random.Random(seed), new_graph()
    flow, previous, steps = Flow(sdfg.add_state()), "A", rng.randint(2, MOST_STEPS)
    loop = rng.choice([None, (first := rng.randrange(steps), min(steps - 1, first + rng.randrange(3)))])
    for step in range(steps):
        if loop and step == loop[0]:
            before, flow = flow.state, Flow(body := sdfg.add_state())
        elif rng.random() < 0.4:
            flow = Flow(sdfg.add_state_after(flow.state))
        write = rng.choice(ARGUMENTS if step == steps - 1 else ARGUMENTS + TRANSIENTS * 2)
        reads = [previous, rng.choice(ARGUMENTS * 2 + TRANSIENTS)]
        previous, own = write, random.Random(rng.getrandbits(32))
        if step not in dropped:
            random_step(own, flow, reads, write, loop and loop[0] <= step <= loop[1], 0)
        if loop and step == loop[1]:
            flow = Flow(sdfg.add_loop(before, body, None, "t", "0", "t < N", "t + 1", flow.state)[2])
    return sdfg


def random_arguments(seed, size):
    rng = np.random.default_rng(seed)
    return {name: rng.integers(-9, 9, (size, size)) for name in ARGUMENTS} | {"N": size}


@dataclass(frozen=True)
class StatesCase:
    """Transformed by hand and compiled, and held against the interpreter on the graph as it was built."""

    seed: int
    tries: int
    dropped: frozenset[int] = frozenset()

    def check(self):
        sdfg, rng = random_program(self.seed, self.dropped), random.Random(self.seed)
        found, expected = (random_arguments(self.seed, 3 + self.seed % 4) for _ in range(2))
        interpreted(sdfg, **expected)
        applied = edited(sdfg, rng) if self.seed % 3 == 0 else []
        applied += transformed(sdfg, rng, self.tries) + ([sdfg.simplify()] if self.tries > 4 else [])
        applied += through_a_reference(sdfg, rng.choice(ARGUMENTS)) if self.seed % 7 == 0 else []
        sdfg.compile()(**found)
        assert all(np.array_equal(found[name], expected[name]) for name in ARGUMENTS), applied

    def smaller(self):
        yield from (replace(self, tries=tries) for tries in range(self.tries))
        yield from (replace(self, dropped=self.dropped | {n}) for n in range(MOST_STEPS) if n not in self.dropped)

    def __str__(self):
        return f"{format_program(to_ir(random_program(self.seed, self.dropped)))}\n# {self!r}"


def random_case(rng):
    return StatesCase(rng.getrandbits(32), rng.choice([0, 0, 0, 3, 5]))
