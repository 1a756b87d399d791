"""How much an edge moves and how often a state runs, at the sizes that are known where it stands."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.algebra.parse import parse_index
from dataflow.data import Data
from dataflow.errors import InvalidSDFGError
from dataflow.memlet import Memlet
from dataflow.nodes import NestedSDFG
from dataflow.sdfg.transition import python_text
from dataflow.sdfg.validation import checked_sizes
from dataflow.symbolic import readable

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

Sizes = Mapping[str, int]

_NOMINAL_SIZE = 100
"""Stands for a symbol without a value when edges are weighed against each other. It is never shown."""


def outermost_sizes(sdfg: SDFG, given: Sizes) -> Sizes:
    symbols = (sdfg.symbols.keys() | sdfg.free_symbols) - sdfg.constants.keys()
    return _within(sdfg, checked_sizes(sdfg, given, symbols))


def nested_sizes(node: NestedSDFG, outer: Sizes) -> Sizes:
    inner = {name: value for name, value in outer.items() if name not in node.symbol_mapping}
    for name, value in node.symbol_mapping.items():
        with suppress(KeyError, ValueError, TypeError, ArithmeticError):  # it has no one integer value here
            inner[name] = parse_index(python_text(value)).evaluate(outer)
    return _within(node.sdfg, inner)


def _within(sdfg: SDFG, sizes: Sizes) -> Sizes:
    assigned: set[str] = set()
    with suppress(InvalidSDFGError):  # a loop with a broken statement is drawn all the same
        assigned.update(name for edge in sdfg.all_transitions() for name in edge.data.assignments)
    values = {**sizes, **sdfg.constants}
    return {n: int(v) for n, v in values.items() if isinstance(v, numbers.Integral) and n not in assigned}


def _text(count: Poly) -> str:
    return str(readable(count)) if count.value is None else f"{count.value:,}"


def volume(memlet: Memlet, sizes: Sizes) -> Poly | None:
    """None if it has no bound."""
    if sizes:
        with suppress(TypeError, ValueError, ArithmeticError):  # it also depends on an index, or on a size not given
            exact = memlet.volume_at(**sizes)
            return None if exact is None else as_poly(exact)
    values = {name: as_poly(value) for name, value in sizes.items()}
    return None if memlet.dynamic and memlet.accesses == 0 else memlet.accesses.subs(values)


def volume_text(count: Poly | None, dynamic: bool) -> str:
    return "volume unbounded" if count is None else f"volume {'≤ ' if dynamic else ''}{_text(count)}"


def bytes_moved(count: Poly | None, descriptor: Data | None, counters: Iterable[str]) -> int:
    elements = _NOMINAL_SIZE
    if count is not None:
        with suppress(KeyError, ValueError, TypeError, ArithmeticError):
            # A tile that starts at the nominal size would be empty, so counters are also tried at 0.
            sizes = dict.fromkeys(count.symbols, _NOMINAL_SIZE)
            elements = max(count.evaluate(sizes), count.evaluate(sizes | dict.fromkeys(counters, 0)))
    return max(elements, 0) * (8 if descriptor is None else descriptor.dtype.bytes)


def pen_width(moved: int, most: int) -> float:
    """From 1 for one number to 5 for the heaviest edge, on a log scale, as volumes differ by many powers of ten."""
    return 1 + 4 * (math.log2(max(moved, 8)) - 3) / (math.log2(max(most, 1024)) - 3)


def executions_text(state: SDFGState) -> str | None:
    """Nothing for the usual state, which runs once."""
    count, dynamic = state.execution_count, state.dynamic_executions
    if count == 0:
        return "runs an unknown number of times" if dynamic else "never runs"
    if count == 1:
        return "runs at most once" if dynamic else None
    # The closed form holds only where no loop is empty, so it is not turned into a number.
    return f"runs {'at most ' if dynamic else ''}{_text(count)} times"
