"""Cuts a program into what a graph is made of: tasklets, and the maps, loops and branches around them.

The result is IR in which each tasklet is a `Region`. A value that outlives its tasklet is stored in a scalar of the
value's own name. One that a range, a shape or a memlet needs must be a symbol instead: it is stored in a scalar too,
and a `Load` outside any tasklet stands for the transition that assigns it. So does a `Let` of an index.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from dataflow.compiler.algebra import symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import container_of, containers_in, containers_used
from dataflow.compiler.ir.traversal import Exits, bound_by, containers_of, element_of, map_blocks, symbols_used, walk
from dataflow.sdfg.from_ir.range_inputs import split_inputs

_LONGEST_TASKLET = 500
"""Statements. A tasklet's text has a limit."""


def in_pieces(program: ir.Program, keep_branches: bool = False) -> ir.Program:
    """Takes a prepared program. With `keep_branches`, no branch outside maps becomes part of a tasklet."""
    return replace(program, body=_Cutter(containers_of(program), keep_branches).block(program.body, _Later(), False))


@dataclass
class _Later:
    """What is used by the statements that follow."""

    values: set[str] = field(default_factory=set)
    indices: set[str] = field(default_factory=set)
    containers: set[str] = field(default_factory=set)


class _Cutter:
    def __init__(self, containers: dict[str, ir.Container], keep_branches: bool) -> None:
        self.containers, self.keep_branches, self.exits = containers, keep_branches, Exits()

    def block(self, block: ir.Block, later: _Later, in_map: bool) -> ir.Block:
        if loads := split_inputs(block)[0]:
            rest = self.block(block[1:], later, in_map)
            later.indices.update(*map(symbols_used, loads))
            return block[0], *rest
        result: list[ir.Statement] = []
        pieces = list(self.runs(block, in_map))
        for before, piece in reversed(list(pairwise([None, *pieces]))):
            if isinstance(before, list) and isinstance(piece, ir.GraphNode) and not (piece.node or piece.wires):
                continue  # the statement that it marks has a tasklet, and so a state
            if isinstance(piece, list):
                result[:0] = self.tasklet(tuple(piece), later)
                continue
            assert piece is not None
            inner = in_map or isinstance(piece, ir.Map)
            result.insert(0, map_blocks(piece, lambda body, inner=inner: self.block(body, later, inner)))  # type: ignore[misc]
            (later.values if isinstance(piece, ir.Branch) else later.indices).update(symbols_used(piece))
            later.containers.update(containers_used(piece))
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
            if isinstance(inner, ir.Map | ir.GraphNode) or (
                isinstance(inner, ir.Let) and isinstance(inner.value, ir.Index)
            ):
                return True
            if isinstance(inner, ir.Allocate) and inner.container.kind != "cell":
                return True
            if not in_map and (
                isinstance(inner, ir.Loop | ir.Repeat) or (self.keep_branches and isinstance(inner, ir.Branch))
            ):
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
                dtype = statement.value.dtype if isinstance(statement, ir.Let) else statement.dtype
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
