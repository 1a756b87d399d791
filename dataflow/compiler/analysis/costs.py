"""The data that each map moves and the operations that it does, over a whole run."""

from dataclasses import dataclass, field, replace

from codegen.expr import Expr, Op
from dataflow.compiler.algebra import Facts, as_poly
from dataflow.compiler.algebra.regions import Pattern
from dataflow.compiler.analysis.movement import Count, Movement
from dataflow.compiler.analysis.sites import Sites
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import containers_of

_FREE = ("cast", "where", "real", "imag", "complex", "positive", "logical_and", "logical_or", "logical_not")


@dataclass
class Traffic:
    """One container's part in a tally."""

    container: ir.Container
    reads: list[Count] = field(default_factory=list)
    writes: list[Count] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)

    def movement(self, facts: Facts) -> Movement:
        return Movement(tuple(self.patterns), (*self.reads, *self.writes), self.container.box, facts)


@dataclass
class Tally:
    origin: ir.Origin
    traffic: dict[str, Traffic] = field(default_factory=dict)
    operations: list[Count] = field(default_factory=list)


def tallies(program: ir.Program) -> list[Tally]:
    """The program's, then each map's. What is private to a map's iterations does not count as moved by it."""
    containers = containers_of(program)
    sites = Sites(containers)
    found: dict[object, Tally] = {None: Tally(ir.Origin(program.name))}
    private_to: dict[str, list[object]] = {}
    for statement, context in sites.of(program.body):
        maps = [region.origin.element for region in context.regions if region.kind == "map"]
        match statement:
            case ir.Region("map", _, origin):
                found.setdefault(origin.element, Tally(origin))
            case ir.Allocate(container):
                containers[container.name] = container
                private_to[container.name] = [None, *maps] if maps else []
            case ir.Touch():
                *_, root = sites.stages(statement, context)
                for owner in (owner for owner in (None, *maps) if owner not in private_to.get(root.container, ())):
                    traffic = found[owner].traffic.setdefault(root.container, Traffic(containers[root.container]))
                    (traffic.writes if statement.writes else traffic.reads).append(sites.volume(statement, context))
                    traffic.patterns.append(root.pattern)
            case _ if context.regions and context.regions[-1].kind in ("tasklet", "library", "copy", "sparse"):
                if operations := _operations_of(statement):
                    for owner in (None, *maps):
                        found[owner].operations.append(sites.count(context, as_poly(operations)))
    return list(found.values())


def in_bytes(counts: list[Count], container: ir.Container) -> list[Count]:
    return [replace(count, weight=count.weight and count.weight * container.dtype.itemsize) for count in counts]


def _operations_of(statement: ir.Statement) -> int:
    match statement:
        case ir.Store(_, value, reduction):
            return _operations_in(value) + (reduction is not None)
        case ir.Let(_, value) | ir.Branch(value):
            return _operations_in(value)
    return 0


def _operations_in(value: Expr) -> int:
    return (value.name not in _FREE) + sum(map(_operations_in, value.args)) if isinstance(value, Op) else 0
