"""Value-range analysis: numeric bounds on symbolic integers, which tell where 64 bits are enough."""

from collections.abc import Mapping
from functools import reduce
from itertools import combinations

from codegen.expr import INT64
from codegen.ranges import Range, range_of, result_range
from dataflow.compiler.algebra import Atom, Poly, multiplied
from dataflow.compiler.ir import nodes as ir

LONGEST_AXIS = 2**56
"""Of an argument. No memory is larger, so only an empty or a broadcast array is ever refused for it."""
ANY_INDEX = range_of(INT64)
UFUNCS = {"floordiv": "floor_divide", "mod": "remainder", "min": "minimum", "max": "maximum", "pow": "power"}
"""The operation for each kind of atom."""


def symbol_ranges(program: ir.Program) -> dict[str, Range]:
    """What every call has been checked for: the symbols' types, the arguments' shapes and what was assumed."""
    ranges = {name: range_of(dtype).clamped(ANY_INDEX) for name, dtype in program.symbols if dtype.kind in "iu"}
    sizes = [size for container in program.arguments for size in container.shape]
    for fact in (*sizes, *(LONGEST_AXIS - size for size in sizes), *program.assumed):
        match list(fact.moving_terms.items()):
            case [((name,), weight)] if name in ranges:
                least, most = ranges[name]
                bound = fact.offset // max(weight, -weight)
                ranges[name] = Range(max(least, -bound), most) if weight > 0 else Range(least, min(most, bound))
    return ranges


def is_size_of(container: ir.Container, value: Poly) -> bool:
    """Whether it counts the elements along neighbouring axes. Once the container exists, that fits in 64 bits."""
    shape = container.shape if container.pages is None else ()
    return any(value == multiplied(shape[start:stop]) for start, stop in combinations(range(len(shape) + 1), 2))


def index_range(value: Poly, ranges: Mapping[str, Range]) -> Range:
    """A symbol that has no range may be any 64-bit integer."""

    def combined(name: str, operands: list[Range]) -> Range:
        return reduce(lambda left, right: result_range(name, [left, right]), operands)

    def factor(name: str) -> Range:
        if isinstance(name, Atom):
            return combined(UFUNCS[name.kind], [index_range(arg, ranges) for arg in name.args])
        return ranges.get(name, ANY_INDEX)

    scale = value.denominator
    weights = {monomial: int(weight * scale) for monomial, weight in value.terms.items()}
    terms = [combined("multiply", [Range(c, c), *map(factor, monomial)]) for monomial, c in weights.items()]
    return Range(*(end // scale for end in combined("add", [Range(0, 0), *terms])))
