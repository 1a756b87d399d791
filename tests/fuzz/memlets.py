"""Seeded random loop nests: maps, state loops and branches in any order, with some writes innermost."""

import random
from typing import NamedTuple

import dataflow as df
from dataflow.sdfg.state import LoopRegion

OFFSET = 1000


class Level(NamedTuple):
    kind: str
    name: str
    start: str
    stop: str
    step: int


def random_level(rng, name, outer):
    size, other = rng.choice("NM"), rng.choice(outer or ["0"])
    choices = [
        ("0", size, 1),
        (str(rng.randint(-2, 3)), f"{size} + {rng.randint(-2, 2)}", rng.choice([1, 1, 2, 3])),
        (size, str(rng.randint(-1, 1)), rng.choice([-1, -1, -2])),
        ("0", str(rng.randint(1, 5)), 1),
        ("0", size, 4),
    ]
    if outer:
        choices += [
            ("0", f"{other} + {rng.randint(0, 1)}", 1),
            (f"{other} + {rng.randint(0, 1)}", size, rng.choice([1, 1, 2])),
            (other, f"min({other} + 4, {size})", 1),
            (f"max(0, {other} - 1)", f"{other} + 2", 1),
            (other, "-1", -1),
            ("0", f"({other} + 1) // 2", 1),
        ]
    return Level(rng.choice(["map", "map", "loop"]), name, *rng.choice(choices))


def random_index(rng, names):
    a, b = rng.choice(names), rng.choice(names)
    small, shift = rng.randint(2, 4), rng.randint(-2, 2)
    return rng.choice(
        [
            a,
            f"{a} + {shift}",
            f"{rng.choice([2, 3, -1, -2])}*{a} + {shift}",
            f"{a} + {b}",
            f"2*{a} - {b}",
            f"N - {a}",
            f"{a}*M + {b}",
            f"({a} + {shift}) // {small}",
            f"({a} + {shift}) % {small}",
            f"min({a}, {small})",
            f"max({a} - 1, {b})",
            str(small),
        ]
    )


def random_nest(seed):
    """A graph with one nested graph that writes A, and a description of it for a failing test to show."""
    rng = random.Random(seed)
    levels = []
    for name in "ijk"[: rng.randint(1, 3)]:
        levels.append(random_level(rng, name, [level.name for level in levels]))
    names, rank = [level.name for level in levels], rng.randint(1, 2)
    writes = [
        ", ".join(
            f"{index}:{index} + 2" if rng.random() < 0.1 else index
            for index in (random_index(rng, names) for _ in range(rank))
        )
        for _ in range(rng.choice([1, 1, 2]))
    ]
    if rng.random() < 0.1:
        levels.insert(rng.randint(1, len(levels)), Level("branch", "", "i", "2", 1))
    return build(levels, writes), (levels, writes)


def build(levels, writes):
    rank = len(df.Memlet(f"A[{writes[0]}]").subset)

    def new_graph():
        sdfg = df.SDFG("nest")
        sdfg.add_array("A", [2 * OFFSET] * rank, df.int8, offset=[OFFSET] * rank)
        return sdfg, sdfg.add_state()

    def join(state, maps, node, connector, memlet):
        if maps:
            state.add_nedge(maps[-1][0], node, df.Memlet())
        exits = [exit for _, exit in reversed(maps)]
        state.add_memlet_path(node, *exits, target(state), src_conn=connector, memlet=memlet)

    def target(state):
        return next(iter(state.data_nodes()), None) or state.add_write("A")

    def nest(state, maps, inner):
        join(state, maps, state.add_nested_sdfg(inner, None, {}, {"A"}), "A", df.Memlet("A"))

    def fill(state, maps, rest):
        if not rest:
            for write in writes:
                subset = df.Memlet(f"A[{write}]").subset
                places = ["0"] if subset.num_elements() == 1 else map(str, range(subset.num_elements()))
                code = "\n".join(f"a[{place}] = 1" for place in places)
                join(state, maps, state.add_tasklet("write", {}, {"a"}, code), "a", df.Memlet(f"A[{write}]"))
            return
        (kind, name, start, stop, step), *rest = rest
        if kind == "map":
            entry, exit = state.add_map(name, {name: f"{start}:{stop}:{step}"})
            if maps:
                state.add_nedge(maps[-1][0], entry, df.Memlet())
            fill(state, [*maps, (entry, exit)], rest)
            return
        inner, body = new_graph()
        fill(body, [], rest)
        if kind == "loop":
            inner.add_loop(None, body, None, name, start, f"{name} {'<>'[step < 0]} {stop}", f"{name} + {step}")
        else:
            inner.add_edge(inner.add_state(), body, df.InterstateEdge(f"{start} > {stop}"))
        nest(state, maps, inner)

    (outer, top), (whole, state) = new_graph(), new_graph()
    for symbol in "NM":
        outer.add_symbol(symbol, df.int64)
    fill(state, [], levels)
    nest(top, [], whole)
    return outer


def random_scaling(seed):
    """The start, the condition and the update of a loop whose counter `i` is multiplied or divided."""
    rng = random.Random(seed)
    if rng.random() < 0.5:
        start, condition = rng.choice(["1", "1", "3", "M"]), rng.choice(["i < N", "i <= N", "2*i < N + M", "i < 40"])
        return start, condition, rng.choice(["2*i", "i << 1", "i*4", "3*i + 1"])
    start, condition = rng.choice(["N", "N // 2", "N + M", "100"]), rng.choice(["i > 0", "i > 1", "i >= M", "i != 0"])
    updates = (
        ["i // 2", "i >> 1", "i // 3"] + ["(i + 1) // 2"] * (condition == "i > 1") + ["i / 2"] * (">" in condition)
    )
    return start, condition, rng.choice(updates)


def scaling_loop(start, condition, update, index, size, as_region):
    """A graph with one nested graph, whose loop writes `A[index]` for each `j` in `0:size`. Also the loop's body."""
    outer, inner = df.SDFG("outer"), df.SDFG("inner")
    for sdfg in (outer, inner):
        sdfg.add_array("A", [2 * OFFSET], df.int8)
        sdfg.add_symbol("N")
        sdfg.add_symbol("M")
    inner.add_symbol("i")
    if as_region:
        inner.add_node(loop := LoopRegion("loop", condition, "i", f"i = {start}", f"i = {update}"))
        body = loop.add_state()
    else:
        inner.add_loop(None, body := inner.add_state(), None, "i", start, condition, update)
    body.add_mapped_tasklet(
        "write", {"j": f"0:{size}"}, {}, "a = 1", {"a": df.Memlet(f"A[{index}]")}, external_edges=True
    )
    state = outer.add_state()
    state.add_edge(state.add_nested_sdfg(inner, None, {}, {"A"}), "A", state.add_write("A"), None, df.Memlet("A"))
    return outer, body
