"""Cuts a program into what a graph is made of: tasklets, and the maps, loops and branches around them.

The result is IR in which each tasklet is a `Region`. A value that outlives its tasklet is stored in a scalar of the
value's own name. One that a range, a shape or a memlet needs must be a symbol instead: it is stored in a scalar too,
and a `Load` outside any tasklet stands for the transition that assigns it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from codegen.expr import Const, Op
from dataflow.algebra.facts import Facts
from dataflow.algebra.poly import Poly, maximum, symbols_among, var
from dataflow.analysis.liveness import Flow
from dataflow.ir import nodes as ir
from dataflow.ir.affine import argument_facts, assuming, facts_after, inside, is_proved, non_negative
from dataflow.ir.renaming import container_of, containers_in, relocated
from dataflow.ir.traversal import Exits, blocks_of, bound_by, containers_of, map_blocks, symbols_used, walk
from dataflow.passes.flatten import Flattener
from dataflow.passes.prune import pruned

_LONGEST_TASKLET = 500
"""Statements. A tasklet's text has a limit."""


def in_pieces(program: ir.Program) -> ir.Program:
    program = replace(program, body=pruned(_Flattener(program).block(program.body)))
    program = _with_results_as_arguments(_with_assumptions_checked(program))
    facts = argument_facts(program)
    program = replace(program, body=_Preparation(facts).block(program.body, facts))
    return replace(program, body=_Cutter(containers_of(program)).block(program.body, _Later(), False))


def _with_assumptions_checked(program: ir.Program) -> ir.Program:
    """A graph is called without the front end that saw to them."""
    checks = []
    for value in dict.fromkeys(program.assumed):
        message = (
            f"the graph of {program.name} was made for calls with {ir.in_user_names(value)} >= 0, but it is ",
            value,
        )
        checks.append(ir.Check(non_negative(value), ir.Fault(ValueError, message)))
    return replace(program, body=(*checks, *program.body), assumed=())


def _with_results_as_arguments(program: ir.Program) -> ir.Program:
    """Of the results that the body allocates, those whose sizes a call knows in advance."""
    sites: dict[str, list[ir.Container]] = {}
    for container in containers_of(program).values():
        if container.role == "result":
            sites.setdefault(ir.user_name(container.name), []).append(container)
    for name, found in sites.items():
        is_known = symbols_among(*found[0].shape) <= dict(program.symbols).keys()
        if len({(one.dtype, one.shape) if is_known else one.name for one in found}) > 1:
            raise NotImplementedError(
                f"{program.name} returns arrays of different shapes or types in different places, but a graph has one "
                "of each for a result. Return them from one place."
            )
        if is_known:
            program = _with_argument(program, replace(found[0], name=name, role=""), {one.name for one in found})
    return program


def _with_argument(program: ir.Program, result: ir.Container, sites: set[str]) -> ir.Program:
    def without_sites(block: ir.Block) -> ir.Block:
        kept = (s for s in block if not (isinstance(s, ir.Allocate) and s.container.name in sites))
        return tuple(map_blocks(statement, without_sites) for statement in kept)

    body = without_sites(program.body)
    for site in sorted(sites):
        body = relocated(body, site, result.name, lambda index: index)
    return replace(program, arguments=(*program.arguments, result), body=body)


class _Flattener(Flattener):
    """Leaves out the checks that the graph will make for itself. Those of views stay, since the views go."""

    def statement(self, given: ir.Statement) -> None:
        if isinstance(given, ir.Offer) or (isinstance(given, ir.Map) and not given.axes):
            self.out += self.block(given.body)
        else:
            super().statement(given)

    def require_ranges(self, spans: Any) -> None:
        pass

    def require_defined(self, values: Iterable[Poly], origin: ir.Origin) -> None:
        pass

    def require_inside(self, index: Any, box: Any, container: ir.Container, *others: Any) -> None:
        if container.name in self.views or box != container.box:
            super().require_inside(index, box, container, *others)


@dataclass(frozen=True)
class _Preparation:
    """Drops the checks that are proved, and allows for a graph making its transients once, when it starts."""

    always: Facts
    """What holds where the graph starts."""
    repeats: bool = False
    conditional: bool = False

    def block(self, block: ir.Block, facts: Facts) -> ir.Block:
        result: list[ir.Statement] = []
        used = [containers_in((statement,)) for statement in block] if self.repeats else []
        for position, statement in enumerate(block):
            match statement:
                case ir.Check(condition) if is_proved(condition, facts):
                    continue
                case ir.Allocate(container) if container.values is None:
                    users = tuple(s for s, names in zip(block, used, strict=False) if container.name in names)
                    result.append(replace(statement, container=self.never_negative(container)))
                    is_untouched = container.role == "result" and container.name not in containers_in(block)
                    if is_untouched or (users and statement.zeroed and Flow(users, container, facts).reads_old_values):
                        result.append(_clearing(container))  # a graph makes no transient that nothing uses
                case ir.Branch(condition, body, otherwise):
                    inner = replace(self, conditional=True)
                    if any(part.name in ("bits", "from_bits") for part in _operations(condition)):
                        result.append(ir.Let(name := f"holds@{id(statement)}", condition))  # only tasklets can say this
                        statement = replace(statement, condition=ir.reference(name, condition.dtype))
                    arms = [inner.block(arm, assuming(facts, condition, arm is body)) for arm in (body, otherwise)]
                    result.append(ir.Branch(statement.condition, *arms))
                case _ if blocks_of(statement):
                    repeats = isinstance(statement, ir.Loop | ir.Repeat) or self.repeats
                    within, inner = inside(statement, facts), _Preparation(self.always, repeats, True)
                    body = (_Preparation(within) if isinstance(statement, ir.Map) else inner).block(
                        blocks_of(statement)[0], within
                    )
                    result.append(replace(statement, body=body))  # type: ignore[type-var]
                case _:
                    result.append(statement)
            facts = facts_after(block[position], facts)
        return tuple(result)

    def never_negative(self, container: ir.Container) -> ir.Container:
        """It may be made where the program would not have come to it. If the program does, its own check raises."""
        shape = tuple(size if self.always.implies(size) else maximum(0, size) for size in container.shape)
        if not self.conditional or shape == container.shape:
            return container
        return replace(container, shape=shape, strides=ir.row_major(shape))


def _operations(value: Any) -> Iterator[Op]:
    if isinstance(value, Op):
        yield value
        for arg in value.args:
            yield from _operations(arg)


def _clearing(container: ir.Container) -> ir.Statement:
    counters = [f"k{axis}@clearing" for axis in range(len(container.shape))]
    store = ir.Store(ir.Element(container.name, tuple(map(var, counters))), Const(0, container.dtype))
    return ir.Map(tuple(zip(counters, container.box, strict=True)), (store,)) if counters else store


@dataclass
class _Later:
    """What is used by the statements that follow."""

    values: set[str] = field(default_factory=set)
    indices: set[str] = field(default_factory=set)
    containers: set[str] = field(default_factory=set)


class _Cutter:
    def __init__(self, containers: dict[str, ir.Container]) -> None:
        self.containers, self.exits = containers, Exits()

    def block(self, block: ir.Block, later: _Later, in_map: bool) -> ir.Block:
        result: list[ir.Statement] = []
        for piece in reversed(list(self.runs(block, in_map))):
            if isinstance(piece, list):
                result[:0] = self.tasklet(tuple(piece), later)
                continue
            inner = in_map or isinstance(piece, ir.Map)
            result.insert(0, map_blocks(piece, lambda body, inner=inner: self.block(body, later, inner)))  # type: ignore[misc]
            (later.values if isinstance(piece, ir.Branch) else later.indices).update(symbols_used(piece))
        return tuple(result)

    def runs(self, block: ir.Block, in_map: bool) -> Iterator[ir.Statement | list[ir.Statement]]:
        """The statements that stand alone, and lists of those that share a tasklet."""
        run: list[ir.Statement] = []
        length = 0
        for statement in block:
            alone = self.stands_alone(statement, in_map)
            is_free = isinstance(statement, ir.Allocate) and symbols_used(statement).isdisjoint(map(bound_by, run))
            if run and ((alone and not is_free) or length > _LONGEST_TASKLET):
                yield run
                run, length = [], 0
            if alone:
                yield statement
            else:
                run.append(statement)
                length += sum(1 for _ in walk((statement,)))
        if run:
            yield run

    def stands_alone(self, statement: ir.Statement, in_map: bool) -> bool:
        """In a map, a loop does so only if that gives its accesses memlets of their own."""
        for inner in walk((statement,)):
            if isinstance(inner, ir.Map) or (isinstance(inner, ir.Allocate) and inner.container.kind != "cell"):
                return True
            if isinstance(inner, ir.Loop | ir.Repeat) and not in_map:
                return True
            if isinstance(inner, ir.Loop) and any(self.containers[n].kind != "cell" for n in containers_in(inner.body)):
                return True
            is_store = isinstance(inner, ir.Store) and self.containers[inner.target.container].kind != "cell"
            if is_store and inner is not statement and not in_map:
                return True
        return bool(self.exits.of(statement))

    def tasklet(self, run: ir.Block, later: _Later) -> list[ir.Statement]:
        before: list[ir.Statement] = []
        code: list[ir.Statement] = []
        after: list[ir.Statement] = []
        for statement in run:
            if isinstance(statement, ir.Allocate) and statement.container.name in later.containers:
                before.append(replace(statement, container=replace(statement.container, kind="scalar")))
                continue
            code.append(statement)
            if isinstance(statement, ir.Let | ir.Load) and statement.name in later.values | later.indices:
                name = statement.name
                dtype = statement.dtype if isinstance(statement, ir.Load) else statement.value.dtype
                holder = f"{ir.user_name(name)}_data@{name}" if name in later.indices else name
                before.append(ir.Allocate(ir.Container(holder, dtype, kind="scalar")))
                code.append(ir.Store(ir.Element(holder), ir.reference(name, dtype)))
                after += [ir.Load(name, ir.Element(holder), dtype)] * (holder != name)
        own = {bound_by(statement) for statement in walk(run)}
        for statement in walk(run):
            later.values |= symbols_used(statement) - own
            if isinstance(statement, ir.Load | ir.Store):
                later.indices |= symbols_among(*element_of(statement).index) - own
                later.containers.add(container_of(statement))
        return [*before, *([ir.Region("tasklet", tuple(code), ir.Origin())] if code else []), *after]


def element_of(access: ir.Load | ir.Store) -> ir.Element:
    return access.source if isinstance(access, ir.Load) else access.target
