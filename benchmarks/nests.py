"""Seeded loop nests that write one array, and a judge that compares a propagated memlet with enumeration."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

SIZES = [{"N": n, "M": m, "S": 1000} for n, m in ((7, 9), (12, 8), (16, 13))]
"""Where each nest is judged. `S` is the side of the array. No range is empty."""


class Loop(NamedTuple):
    """As in `for name in range(start, stop, step)`."""

    name: str
    start: str
    stop: str
    step: int = 1


class View(NamedTuple):
    """The vector that a nested graph sees."""

    window: str
    size: str
    stride: str
    element: str
    """The element of the outer array that stands at `{}` in the vector."""


class Nest(NamedTuple):
    writes: list[str]
    maps: tuple[Loop, ...] = ()
    loops: tuple[Loop, ...] = ()
    """State loops, in a nested graph inside the maps."""
    view: View | None = None
    condition: str | None = None
    """Of a branch around the writes. It holds at all of `SIZES`."""

    @property
    def rank(self) -> int:
        return (self.view.window if self.view else self.writes[0]).count(";") + 1


ROWS, COLUMNS = Loop("i", "0", "N"), Loop("j", "0", "M")

# Each takes three small positive integers. A semicolon parts the dimensions of an index.
KINDS: dict[str, Callable[[int, int, int], Nest]] = {
    "several indices": lambda a, b, c: Nest([f"{a}*i + {b}*j + {c}; j + {a}"], (ROWS, COLUMNS)),
    "negative coefficients": lambda a, b, c: Nest([f"{a}*N - {a}*i + {b}*j + {c}"], (ROWS, COLUMNS)),
    "symbolic coefficients": lambda a, b, c: Nest([f"i*M + {b}*j + {c}"], (Loop("i", f"{a}", "N"), COLUMNS)),
    "stepped": lambda a, b, c: Nest([f"{a}*i + {c}"], (Loop("i", f"{c}", "N", b + 1),)),
    "descending": lambda a, b, c: Nest([f"{a}*i + {c}"], (Loop("i", "N", f"{c - 1}", -b),)),
    "triangular": lambda a, b, c: Nest([f"i + {a}; {b}*j"], (ROWS, Loop("j", "0", f"i + {c}"))),
    "tiled": lambda a, b, c: Nest(
        [f"{b}*i + {c}"], (Loop("t", "0", "N", a + 1), Loop("i", "t", f"min(t + {a + 1}, N)"))
    ),
    "window": lambda a, b, c: Nest([f"{a}*i + {b}:{a}*i + {b + c + 1}"], (ROWS,)),
    "floor division": lambda a, b, c: Nest([f"({a}*i + {c}) // {b + 1}"], (ROWS,)),
    "modulo": lambda a, b, c: Nest([f"(i + {a}) % {'N' if b % 2 else c + 1}"], (ROWS,)),
    "min and max": lambda a, b, c: Nest([f"min(i + {a}, N - {c})" if b % 2 else f"max(i - {a}, {c})"], (ROWS,)),
    "union": lambda a, b, c: Nest([f"{a}*i + {c}", f"i + {b}" if c % 2 else f"{4 * b}"], (ROWS,)),
    "state loop": lambda a, b, c: Nest([f"{a}*i + {c}"], loops=(Loop("i", f"{c}", "N", b),)),
    "triangular state loops": lambda a, b, c: Nest([f"{a}*i; j + {b}"], loops=(ROWS, Loop("j", "i", f"N + {c}"))),
    "state loop in a map": lambda a, b, c: Nest([f"i + {a}; {b}*j"], (ROWS,), (Loop("j", "M", f"{c}", -1),)),
    "branch": lambda a, b, c: Nest([f"{a}*i + {b}"], loops=(ROWS,), condition=f"M > {c}"),
    "squeezed view": lambda a, b, c: Nest(
        [f"{b}*j + {c}"], (ROWS,), (COLUMNS,), View(f"i + {a}; {a}:S", f"S - {a}", "1", f"i + {a}; {a} + {{}}")
    ),
    "strided view": lambda a, b, c: Nest(
        [f"j + {c}"],
        (ROWS,),
        (COLUMNS,),
        View(f"{b}:{b + 40 * a}:{a}; i", "40", f"{a}*S", f"{b} + {a}*({{}}); i"),
    ),
}


def generate(per_kind: int = 10) -> list[tuple[str, Nest]]:
    seeded, choices = random.Random(0), list(itertools.product(range(1, 5), repeat=3))
    return [(kind, make(*numbers)) for kind, make in KINDS.items() for numbers in seeded.sample(choices, per_kind)]


# Building


def propagated(library: Any, nest: Nest) -> Any:
    """Build the nest with `dataflow` or `dace`, and return the memlet that reaches the array."""
    sdfg, side = _graph(library, "nest", ()), library.symbol("S", library.int64)
    sdfg.add_array("A", [side] * nest.rank, library.float64)
    state = sdfg.add_state()
    scopes = [state.add_map(name, {name: f"{start}:{stop}:{step}"}) for name, start, stop, step in nest.maps]
    if nest.loops:
        symbols = ["N", "M", "S", *(loop.name for loop in nest.maps)]
        body = state.add_nested_sdfg(_state_loops(library, nest), None, set(), {"B"}, {name: name for name in symbols})
        memlets = {"B": _memlet(library, "A", nest.view.window if nest.view else ";".join(["0:S"] * nest.rank))}
    else:
        body, memlets = _tasklet(library, state, "A", nest.writes)
    array = state.add_write("A")
    if scopes:
        state.add_memlet_path(*(entry for entry, _ in scopes), body, memlet=library.Memlet())
    if len(memlets) == 1:
        ((connector, memlet),) = memlets.items()
        state.add_memlet_path(body, *(exit for _, exit in reversed(scopes)), array, src_conn=connector, memlet=memlet)
    else:  # through one connector, so that propagation must unite them
        ((_, exit),) = scopes
        exit.add_in_connector("IN_A")
        exit.add_out_connector("OUT_A")
        for connector, memlet in memlets.items():
            state.add_edge(body, connector, exit, "IN_A", memlet)
        state.add_edge(exit, "OUT_A", array, None, library.Memlet("A[0:S]"))
    library.sdfg.propagation.propagate_memlets_sdfg(sdfg)
    return state.in_edges(array)[0].data


def _graph(library: Any, name: str, around: tuple[Loop, ...]) -> Any:
    sdfg = library.SDFG(name)
    for symbol in ("N", "M", "S", *(loop.name for loop in around)):
        sdfg.add_symbol(symbol, library.int64)
    return sdfg


def _memlet(library: Any, array: str, index: str) -> Any:
    return library.Memlet(f"{array}[{index.replace(';', ',')}]")


def _tasklet(library: Any, state: Any, array: str, writes: list[str]) -> tuple[Any, dict[str, Any]]:
    memlets = {f"out{number}": _memlet(library, array, index) for number, index in enumerate(writes)}
    code = "\n".join(f"{name}{'[0]' * (':' in index)} = 1" for name, index in zip(memlets, writes, strict=True))
    return state.add_tasklet("write", set(), set(memlets), code), memlets


def _state_loops(library: Any, nest: Nest) -> Any:
    sdfg, parse = _graph(library, "inner", nest.maps), library.symbolic.pystr_to_symbolic
    if nest.view:
        sdfg.add_array("B", [parse(nest.view.size)], library.float64, strides=[parse(nest.view.stride)])
    else:
        sdfg.add_array("B", [parse("S")] * nest.rank, library.float64)
    first = last = state = sdfg.add_state("body")
    tasklet, memlets = _tasklet(library, state, "B", nest.writes)
    for connector, memlet in memlets.items():
        state.add_edge(tasklet, connector, state.add_write("B"), None, memlet)
    if nest.condition:
        first, last = sdfg.add_state("branch"), sdfg.add_state("merge")
        sdfg.add_edge(first, state, library.InterstateEdge(nest.condition))
        sdfg.add_edge(first, last, library.InterstateEdge(f"not ({nest.condition})"))
        sdfg.add_edge(state, last, library.InterstateEdge())
    for name, start, stop, step in reversed(nest.loops):
        going_on = f"{name} {'<' if step > 0 else '>'} {stop}"
        first, _, last = sdfg.add_loop(None, first, None, name, start, going_on, f"{name} + {step}", last)
    return sdfg


# Judging


class Verdict(NamedTuple):
    sound: bool = False
    least_bounds: bool = False
    right_volume: bool = False


def judge(library: Any, nest: Nest, memlet: Any) -> Verdict:
    """Each quality must hold at all of `SIZES`."""
    verdicts = [_judge_at(library, nest, memlet, sizes) for sizes in SIZES]
    return Verdict(*map(all, zip(*verdicts, strict=True)))


def _judge_at(library: Any, nest: Nest, memlet: Any, sizes: dict[str, int]) -> Verdict:
    def number(expression: Any) -> int | None:
        try:
            return int(library.symbolic.evaluate(expression, sizes))
        except (TypeError, KeyError, ValueError):  # a loop's variable is left in it
            return None

    written = list(_written(nest, (*nest.maps, *nest.loops), sizes))
    right_volume = number(memlet.volume) == len(written)
    sound = least = True
    dimensions = zip(zip(*written, strict=True), memlet.subset.ndrange(), memlet.subset.tile_sizes, strict=True)
    for seen, triple, tile_size in dimensions:
        first, last, step, tile = map(number, (*triple, tile_size))
        if first is None or last is None or not step or not tile:
            return Verdict(right_volume=right_volume)
        claimed = {start + at for start in range(first, last + (1 if step > 0 else -1), step) for at in range(tile)}
        sound = sound and claimed.issuperset(seen)
        # With tiles, `last` may mean where the last tile starts or where it ends. Either reading is accepted.
        least = least and sound and (min(seen), max(seen)) in ((min(claimed), max(claimed)), (first, last))
    return Verdict(sound, least, right_volume)


def _written(nest: Nest, loops: tuple[Loop, ...], values: dict[str, int]) -> Iterator[tuple[int, ...]]:
    """Every write, in Python's own arithmetic. The text comes from `KINDS` alone."""

    def value(text: str) -> int:
        return eval(text, {}, values)

    if loops:
        name, start, stop, step = loops[0]
        for at in range(value(start), value(stop), step):
            yield from _written(nest, loops[1:], {**values, name: at})
        return
    for index in nest.writes:
        parts = (nest.view.element.format(index) if nest.view else index).split(";")
        yield from itertools.product(*(range(*map(value, p.split(":"))) if ":" in p else [value(p)] for p in parts))
