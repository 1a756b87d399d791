"""Which numbers are a graph's symbols, and which its scalars. Both steps take a prepared program."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from codegen.expr import COMPARISONS, INT64, Const, DType, Expr, Op, cast
from dataflow.compiler.algebra import Poly, symbols_among, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.renaming import containers_in, relocated, rewritten, with_values
from dataflow.compiler.ir.traversal import (
    accesses_in,
    containers_of,
    element_of,
    map_blocks,
    map_expressions,
    name_held_by,
    replace_each,
    symbols_used,
    walk,
    written_by,
)  # fmt: skip
from dataflow.sdfg.from_ir.control_flow import exit_test


def with_scalar_arguments(program: ir.Program, candidates: Collection[str]) -> ir.Program:
    """Turns those of the symbols that no shape, range or index needs into scalars, which tasklets read by memlets."""
    layouts = [size for one in program.arguments for size in (*one.shape, *one.strides)]
    needed = set(symbols_among(*program.assumed, *layouts)).union(*map(_indices_of, walk(program.body)))
    chosen = set(candidates) - needed
    scalars = {name: ir.Container(name, dtype, kind="scalar") for name, dtype in program.symbols if name in chosen}
    symbols = tuple(symbol for symbol in program.symbols if symbol[0] not in scalars)
    body = _without_copies(program, scalars) if scalars else program.body
    if narrow := {name: dtype for name, dtype in program.symbols if dtype.kind == "i" and dtype != INT64}:
        body = rewritten(body, lambda one: map_expressions(one, lambda at: at, partial(_without_idle_casts, narrow)))
    return replace(program, arguments=(*program.arguments, *scalars.values()), symbols=symbols, body=body)


def _without_idle_casts(narrow: dict[str, DType], value: Expr) -> Expr:
    """A symbol has 64 bits. Casting it to its declared type changes nothing if it is then compared or cast again."""

    def widened(operand: Expr) -> Expr | None:
        if isinstance(operand, Const):
            return Const(operand.value, INT64)
        is_idle = isinstance(operand, Op) and narrow.get(_held_by(operand) or "", INT64) == operand.dtype != INT64
        return operand.args[0] if isinstance(operand, Op) and is_idle else None

    if not isinstance(value, Op):
        return value
    if value.name in ("cast", *COMPARISONS) and value.args[0].dtype.kind == "i":
        wide = tuple(one for one in map(widened, value.args) if one is not None)
        if len(wide) == len(value.args):
            return cast(wide[0], value.dtype) if value.name == "cast" else Op(value.name, wide, value.dtype)
    return Op(value.name, tuple(_without_idle_casts(narrow, one) for one in value.args), value.dtype)


def _indices_of(statement: ir.Statement) -> set[str]:
    if isinstance(statement, ir.Load | ir.Store):
        return set(symbols_among(*element_of(statement).index))
    is_value = isinstance(statement, ir.Branch | ir.Check | ir.Print)
    return (
        set()
        if is_value or (isinstance(statement, ir.Let) and not isinstance(statement.value, ir.Index))
        else symbols_used(statement)
    )


def _without_copies(program: ir.Program, arguments: dict[str, ir.Container]) -> ir.Block:
    """A memlet that names a number has had it stored in a scalar. An argument is one already."""
    body, containers = program.body, containers_of(program)
    writes = Counter(access.element.container for access in accesses_in(body) if access.writes)
    copies = {}
    for store in (one for one in walk(body) if isinstance(one, ir.Store) and writes[one.target.container] == 1):
        copy, source = containers[store.target.container], arguments.get(_held_by(store.value) or "")
        if source and copy == replace(source, name=copy.name) and _is_set_at_once(body, copy, store):
            copies[copy.name] = source.name
    body = replace_each(body, ir.Store, lambda one: () if one.target.container in copies else (one,))
    body = replace_each(body, ir.Allocate, lambda one: () if one.container.name in copies else (one,))
    for name, source_name in copies.items():
        body = relocated(body, name, source_name, lambda index: index)
    return body


def _held_by(value: Expr) -> str | None:
    is_narrowed = isinstance(value, Op) and value.name == "cast" and isinstance(value.args[0], ir.Index)
    return name_held_by(value.args[0] if isinstance(value, Op) and is_narrowed else value)


def _is_set_at_once(body: ir.Block, container: ir.Container, store: ir.Store) -> bool:
    allocations = (one for one in walk(body) if isinstance(one, ir.Allocate) and one.container == container)
    return not store.reduction and any(not one.zeroed for one in allocations)


def with_counters_as_symbols(program: ir.Program) -> ir.Program:
    """The counter of a `while` becomes a symbol that transitions assign, so that its loop can be counted.

    c = 0; repeat: (j = c; if j >= N: leave; S(j); c = j + 2)   ->   j = 0; repeat: (if j >= N: leave; S(j); j += 2)

    The result is no longer in SSA form: each assignment is a `Let`.
    """
    statements, containers = list(walk(program.body)), containers_of(program)
    in_maps = containers_in(tuple(one for one in statements if isinstance(one, ir.Map)))
    regular = {name for name, dtype in program.symbols if dtype.kind in "iu"}
    regular |= {one.name for one in statements if isinstance(one, ir.Loop)}
    counters = set()
    for load in (one for loop in statements if isinstance(loop, ir.Repeat) for one in _tested_by(loop)):
        cell = containers[load.source.container]
        stores = [one for one in statements if isinstance(one, ir.Store) and one.target.container == cell.name]
        values = [None if one.reduction else as_index(one.value) for one in stores]
        is_regular = all(value is not None and value.symbols <= regular | {load.name} for value in values)
        if cell.kind == "cell" and cell.dtype == INT64 and cell.name not in in_maps and is_regular:
            counters.add(cell.name)
            regular.add(load.name)
    return replace(program, body=_assigned(program.body, counters)) if counters else program


def _tested_by(loop: ir.Repeat) -> list[ir.Load]:
    if (at := exit_test(loop)) is None:
        return []
    return [one for one in loop.body[:at] if isinstance(one, ir.Load) and one.name in symbols_used(loop.body[at])]


def _assigned(block: ir.Block, counters: set[str]) -> ir.Block:
    result: list[ir.Statement] = []
    while block:
        statement, block = block[0], block[1:]
        match statement:
            case ir.Allocate(container) if container.name in counters:
                pass
            case ir.Store(ir.Element(name), value) if name in counters:
                index = as_index(value)
                assert isinstance(index, Poly)
                result.append(ir.Let(name, ir.Index(index)))
            case ir.Load(name, ir.Element(counter)) if counter in counters and _is_done_with(name, counter, block):
                block = with_values(block, {name: var(counter)})
            case ir.Load(name, ir.Element(counter)) if counter in counters:
                result.append(ir.Let(name, ir.Index(var(counter))))
            case _:
                result.append(map_blocks(statement, lambda inner: _assigned(inner, counters)))
    return tuple(result)


def _is_done_with(name: str, counter: str, block: ir.Block) -> bool:
    """Whether the value that was loaded is not used once the counter has changed, and no array's size depends on it."""
    if any(isinstance(one, ir.Allocate) and name in symbols_used(one) for one in walk(block)):
        return False
    at = next((at for at, one in enumerate(block) if counter in written_by((one,))), len(block))
    later = block[at + 1 :] if block[at:] and isinstance(block[at], ir.Store) else block[at:]
    return not any(name in symbols_used(one) for one in walk(later))
