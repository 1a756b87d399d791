"""Rewrites a program so that it needs nothing that a graph lacks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from codegen.expr import Const, Expr, Op
from dataflow.compiler.algebra import Facts, Poly, maximum, symbols_among, var
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, assuming, facts_after, inside, is_proved
from dataflow.compiler.ir.renaming import containers_in, relocated, rewritten
from dataflow.compiler.ir.results import result_name
from dataflow.compiler.ir.traversal import blocks_of, containers_of, map_blocks, walk, without
from dataflow.compiler.rewrites.calls import inline_calls
from dataflow.compiler.rewrites.dead_code import never_read, remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.flatten import Flattener
from dataflow.compiler.rewrites.legality import RewriteContext, unused_numbers
from dataflow.compiler.rewrites.reductions import recognise_reductions


def prepared(program: ir.Program, keep_dead_code: bool = False) -> ir.Program:
    streams = {name for name, one in containers_of(program).items() if one.kind == "stream"}
    if streams & containers_in(without(program.body, ir.GraphNode)):
        raise NotImplementedError(f"{program.name} consumes a queue, which a graph cannot do. Call it as it is.")
    program = replace(program, body=eliminate_dead_values(_Flattener(program).block(inline_calls(program.body))))
    program = _with_results_as_arguments(program if keep_dead_code else _without_dead_arrays(program))
    facts = argument_facts(program)
    body = _with_reductions(
        program.body, RewriteContext(facts, containers_of(program), numbers=unused_numbers(program.body))
    )
    return replace(program, body=_Preparation(facts).block(body, facts))


def _without_dead_arrays(program: ir.Program) -> ir.Program:
    """Front ends leave these to the optimiser. In a graph they would be clutter, which its bounds checks keep alive."""
    containers, body = containers_of(program), program.body
    pinned = containers_in(tuple(statement for statement in walk(body) if isinstance(statement, ir.GraphNode)))
    context = RewriteContext(Facts(), containers, pinned | {n for n, one in containers.items() if one.role == "result"})
    while dead := {name for name in never_read(body, context) if containers[name].kind != "cell"}:
        body = eliminate_dead_values(remove_stores_to(body, dead), loads_too=True)
    return replace(program, body=body)


def _with_reductions(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Where the iterations of a map update one element, as by `+=`, the store becomes a reduction."""
    result: list[ir.Statement] = []
    for statement in block:
        if not isinstance(statement, ir.Map):
            result.append(map_blocks(statement, lambda inner: _with_reductions(inner, context)))
        elif (changed := recognise_reductions((statement,), context)) != (statement,):
            result += eliminate_dead_values(changed, loads_too=True)
        else:
            result.append(statement)
    return tuple(result)


def _with_results_as_arguments(program: ir.Program) -> ir.Program:
    """Turns each result that the body allocates into an argument, if a call knows its size in advance."""
    sites: dict[str, list[ir.Container]] = {}
    for container in containers_of(program).values():
        if container.role == "result":
            sites.setdefault(result_name(container.name), []).append(container)
    for name, found in sites.items():
        is_known = symbols_among(*found[0].shape) <= dict(program.symbols).keys()
        names, is_alike = {one.name for one in found}, len({(one.dtype, one.shape) for one in found}) == 1
        if is_known and is_alike and not _live_together(program.body, names):
            program = _with_argument(program, replace(found[0], name=name, role=""), names)
    return program


def _allocates(statement: ir.Statement, names: set[str]) -> bool:
    return isinstance(statement, ir.Allocate) and statement.container.name in names


def _live_together(block: ir.Block, names: set[str]) -> bool:
    return any(
        (_allocates(statement, names) and any(_allocates(later, names) for later in walk(block[at + 1 :])))
        or any(_live_together(inner, names) for inner in blocks_of(statement))
        for at, statement in enumerate(block)
    )


def _with_argument(program: ir.Program, result: ir.Container, sites: set[str]) -> ir.Program:
    """A call passes zeros, so a single allocation at the top level just goes. Any other clears the argument."""

    def change(statement: ir.Statement) -> ir.Statement:
        return _clearing(result) if _allocates(statement, sites) else statement

    body = rewritten(tuple(s for s in program.body if len(sites) > 1 or not _allocates(s, sites)), change)
    for site in sorted(sites):
        body = relocated(body, site, result.name, lambda index: index)
    return replace(program, arguments=(*program.arguments, result), body=body)


class _Flattener(Flattener):
    """Leaves out the checks that the graph will make for itself. Those of views stay, since the views go."""

    def statement(self, given: ir.Statement) -> None:
        if isinstance(given, ir.Map) and not given.axes:
            self.out += self.block(given.body)
        else:
            super().statement(given)

    def require_ranges(self, spans: Any) -> None:
        pass

    def require_counter(self, name: str, span: Any) -> None:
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
                case ir.Allocate(container) if container.role == "result":
                    result += _made_here(statement)
                case ir.Allocate(container) if container.kind == "stream" and self.repeats:
                    raise NotImplementedError(
                        f"{statement.origin.place}: a graph makes a stream once. Define it before the loop."
                    )
                case ir.Allocate(container) if container.values is None:
                    users = tuple(s for s, names in zip(block, used, strict=False) if container.name in names)
                    result.append(replace(statement, container=self.never_negative(container)))
                    if users and statement.zeroed and Flow(users, container, facts).reads_old_values:
                        result.append(_clearing(container))
                case ir.Branch(condition, body, otherwise):
                    inner = replace(self, conditional=True)
                    if _reinterprets_bits(condition):
                        result.append(ir.Let(name := f"holds@{id(statement)}", condition))  # only tasklets can say this
                        statement = replace(statement, condition=ir.reference(name, condition.dtype))
                    arms = [inner.block(arm, assuming(facts, condition, arm is body)) for arm in (body, otherwise)]
                    result.append(ir.Branch(statement.condition, *arms))
                case ir.Map():
                    within = inside(statement, facts)
                    result.append(replace(statement, body=_Preparation(within).block(statement.body, within)))
                case ir.Loop() | ir.Repeat() | ir.Labelled():
                    inner = _Preparation(self.always, self.repeats or not isinstance(statement, ir.Labelled), True)
                    result.append(replace(statement, body=inner.block(statement.body, inside(statement, facts))))
                case _:
                    result.append(statement)
            facts = facts_after(block[position], facts)
        return tuple(result)

    def never_negative(self, container: ir.Container) -> ir.Container:
        """Clamps sizes at 0, since the graph allocates even on paths that do not. On the others, a check raises."""
        shape = tuple(size if self.always.implies(size) else maximum(0, size) for size in container.shape)
        if not self.conditional or shape == container.shape:
            return container
        return replace(container, shape=shape, strides=ir.row_major(shape))


def _made_here(allocation: ir.Allocate) -> ir.Block:
    """A graph makes a result at its first use, provided that a transition assigns its size."""
    old, length = allocation.container, f"length@{allocation.container.name}"
    if not old.shape:
        raise NotImplementedError("a graph cannot return a number from one place and something else from another")
    shape = (var(length), *old.shape[1:])
    new = replace(old, shape=shape, strides=ir.row_major(shape))
    return ir.Let(length, ir.Index(old.shape[0])), replace(allocation, container=new), _clearing(old)


def _reinterprets_bits(value: Expr) -> bool:
    return isinstance(value, Op) and (value.name in ("bits", "from_bits") or any(map(_reinterprets_bits, value.args)))


def _clearing(container: ir.Container) -> ir.Statement:
    counters = [f"k{axis}@clearing" for axis in range(len(container.shape))]
    store = ir.Store(ir.Element(container.name, tuple(map(var, counters))), Const(0, container.dtype))
    return ir.Map(tuple(zip(counters, container.box, strict=True)), (store,)) if counters else store
