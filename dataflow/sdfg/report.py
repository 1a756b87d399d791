"""What a graph moves and computes, as data and as a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from codegen.expr import integer
from dataflow.compiler.algebra import Facts, Poly, as_poly, total
from dataflow.compiler.algebra.assumptions import margins
from dataflow.compiler.analysis.costs import Tally, in_bytes, tallies
from dataflow.compiler.analysis.hazards import Hazard, hazards
from dataflow.compiler.analysis.movement import Count, Movement, closed_form, count_at
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.traversal import deep_recursion, walk
from dataflow.compiler.pipeline import run_passes
from dataflow.compiler.rewrites.flatten import flatten
from dataflow.nodes import LibraryNode
from dataflow.sdfg.races import unordered_writes
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.sdfg.validation import checked_sizes
from dataflow.symbolic import readable

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

__all__ = ["Cost", "Hazard", "Report"]

_COLUMNS = {
    "elements_read": "read",
    "elements_written": "written",
    "bytes_read": "bytes read",
    "bytes_written": "bytes written",
    "footprint": "footprint",
    "footprint_bytes": "footprint bytes",
    "operations": "operations",
    "intensity": "operations/byte",
}


@dataclass(frozen=True)
class Cost:
    """Totals over one call. Each is a number where the sizes were given, else sympy; None where it has no bound."""

    name: str
    elements_read: Any
    elements_written: Any
    bytes_read: Any
    bytes_written: Any
    footprint: Any
    """Distinct elements read or written."""
    footprint_bytes: Any
    operations: Any
    intensity: Any
    """Operations for each byte read or written."""
    dynamic: bool
    """Whether the figures are upper bounds, because symbols alone do not decide them."""


@dataclass(frozen=True)
class Report:
    program: Cost
    maps: list[Cost]
    hazards: list[Hazard]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: expressions become text."""

        def plain(cost: Cost) -> dict[str, Any]:
            return {name: v if isinstance(v, int | float | None) else str(v) for name, v in vars(cost).items()}

        return {
            "program": plain(self.program),
            "maps": [plain(cost) for cost in self.maps],
            "hazards": [asdict(hazard) for hazard in self.hazards],
        }

    def __str__(self) -> str:
        costs = [*self.maps, replace(self.program, name=f"all of {self.program.name}")]
        rows = [["", *_COLUMNS.values()]]
        for cost in costs:
            rows.append([cost.name + " *" * cost.dynamic, *(_cell(getattr(cost, name)) for name in _COLUMNS)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        if any(cost.dynamic for cost in costs):
            lines.append("* upper bounds, since symbols alone do not decide the figures; ? where none is known")
        return "\n".join([*lines, *(f"warning: {hazard}" for hazard in self.hazards)])

    __repr__ = __str__


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
    return "?" if value is None else str(value)


def report(sdfg: SDFG, sizes: Mapping[str, Any]) -> Report:
    sdfg.validate()
    with deep_recursion():
        program = to_ir(sdfg, with_conditions=False, for_analysis=True)
        scalars = [container.name for container in program.arguments if container.kind == "scalar"]
        free = dict(program.symbols)
        assumed = {name: kinds for name, kinds in sdfg.assumptions.items() if name in free and free[name].kind in "iu"}
        facts = argument_facts(program).given(*margins(assumed))
        figures = _Figures(facts, checked_sizes(sdfg, sizes, [*sdfg.symbols, *scalars]))
        program = figures.fixed(program)
        for container in program.arguments:
            if any((size.value or 0) < 0 for size in container.shape):
                raise ValueError(f"these sizes would give {container.name!r} the negative shape {container.shape}")
        whole, *maps = map(figures.cost, tallies(program))
        found = _hazards(sdfg, figures.fixed(to_ir(sdfg, for_analysis=True)))
        return Report(whole, maps, found + unordered_writes(program))


def _is_reduction(node: object) -> bool:
    return isinstance(node, LibraryNode) and node.wcr is not None


def _hazards(sdfg: SDFG, program: ir.Program) -> list[Hazard]:
    reducing = {
        element
        for region in walk(program.body)
        if isinstance(region, ir.Region)
        for touch in region.body
        if isinstance(touch, ir.Touch) and (touch.reduces or _is_reduction(region.origin.element))
        for element in (touch.origin.element, region.origin.element)
    }
    states = (state for graph in sdfg.all_sdfgs_recursive() for state in graph.states())
    zeroed = {id(node.desc(state)) for state in states for node in state.data_nodes() if node.setzero}
    return hazards(run_passes([flatten], program), reducing, zeroed)


@dataclass
class _Figures:
    """Works out the costs at the sizes that the user gave."""

    facts: Facts
    sizes: dict[str, int]

    def fixed(self, program: ir.Program) -> ir.Program:
        """The program with the given sizes in place of their symbols and of scalar arguments."""
        body = [ir.Let(name, integer(self.sizes[name])) for name, _ in program.symbols if name in self.sizes]
        scalars = {container.name for container in program.arguments} & self.sizes.keys()
        rest = (
            ir.Let(s.name, integer(self.sizes[s.source.container]))
            if isinstance(s, ir.Load) and s.source.container in scalars
            else s
            for s in program.body
        )
        values = {name: as_poly(value) for name, value in self.sizes.items()}
        arguments = tuple(replace(c, shape=tuple(size.subs(values) for size in c.shape)) for c in program.arguments)
        return replace(program, arguments=arguments, body=(*body, *rest))

    def count(self, counts: list[Count]) -> Poly | None:
        if not any(count.free_symbols for count in counts):
            number = count_at(counts, {})
            return None if number is None else as_poly(number)
        value, dynamic = closed_form(counts, self.facts)
        return None if dynamic and value == 0 else value

    def footprint(self, movement: Movement) -> Poly | None:
        if any(part.free_symbols for part in movement.patterns) or any(span.symbols for span in movement.limits):
            return movement.footprint()
        number = movement.footprint_at({})
        return None if number is None else as_poly(number)

    def cost(self, tally: Tally) -> Cost:
        traffic = tally.traffic.values()
        reads, writes = [c for t in traffic for c in t.reads], [c for t in traffic for c in t.writes]
        bytes_read = self.count([count for t in traffic for count in in_bytes(t.reads, t.container)])
        bytes_written = self.count([count for t in traffic for count in in_bytes(t.writes, t.container)])
        footprints = [(self.footprint(t.movement(self.facts)), t.container.dtype.itemsize) for t in traffic]
        operations, moved = _shown(self.count(tally.operations)), _shown(_sum([bytes_read, bytes_written]))
        return Cost(
            getattr(tally.origin.element, "label", tally.origin.what),
            elements_read=_shown(self.count(reads)),
            elements_written=_shown(self.count(writes)),
            bytes_read=_shown(bytes_read),
            bytes_written=_shown(bytes_written),
            footprint=_shown(_sum([count for count, _ in footprints])),
            footprint_bytes=_shown(_sum([count and count * size for count, size in footprints])),
            operations=operations,
            intensity=_ratio(operations, moved),
            dynamic=any(count.is_dynamic for count in (*reads, *writes, *tally.operations))
            or not all(t.movement(self.facts).is_definite for t in traffic),
        )


def _ratio(dividend: Any, divisor: Any) -> Any:
    if dividend is None or divisor is None or divisor == 0:
        return None
    if isinstance(ratio := dividend / divisor, float):
        return ratio
    reduced = ratio.factor()
    return float(reduced) if reduced.is_number else reduced


def _sum(values: list[Poly | None]) -> Poly | None:
    return None if any(value is None for value in values) else total(filter(None, values))


def _shown(value: Poly | None) -> Any:
    return None if value is None else readable(value) if value.value is None else value.value
