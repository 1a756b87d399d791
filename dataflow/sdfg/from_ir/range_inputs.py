"""Bounds of a map that are read from data, and that nothing else needs, reach it through connectors.

Their loads move into a region of the kind "map" at the head of the map's body, which no later step looks into.
"""

from collections import Counter
from dataclasses import replace

from codegen.expr import INT64, Op, Var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import bound_by, containers_of, map_blocks, symbols_used, walk, written_by


def with_range_inputs(program: ir.Program) -> ir.Program:
    """lo = row[i]; map j in lo:N: S   ->   map j in lo:N: (region: lo = row[i]); S"""
    uses = Counter(name for statement in walk(program.body) for name in symbols_used(statement))
    arrays = {name for name, one in containers_of(program).items() if one.kind == "array" and one.values is None}

    def moved(block: ir.Block) -> ir.Block:
        result: list[ir.Statement] = []
        for statement in (map_blocks(one, moved) for one in block):
            if isinstance(statement, ir.Map):
                names = [name for name in sorted(symbols_used(statement)) if uses[name] == 1]
                if loads := [load for name in names if (load := _taken_from(result, name, uses, arrays))]:
                    statement = replace(statement, body=(ir.Region("map", tuple(loads), ir.Origin()), *statement.body))
            result.append(statement)
        return tuple(result)

    return replace(program, body=moved(program.body))


def _taken_from(before: list[ir.Statement], name: str, uses: Counter[str], arrays: set[str]) -> ir.Load | None:
    """The load that gives a symbol, if it can wait until the end of these statements. It is removed from them."""
    places = {bound_by(statement): at for at, statement in enumerate(before)}
    loaded = name
    match before[places[name]] if name in places else None:
        case ir.Let(_, Op("cast", (Var(narrow, dtype),))) if dtype.kind in "iu" and dtype.itemsize < INT64.itemsize:
            loaded = narrow
    if loaded not in places or uses[loaded] != 1 or not isinstance(load := before[places[loaded]], ir.Load):
        return None
    since = tuple(before[places[loaded] :])
    changes_symbol = any(isinstance(one, ir.Let) and one.name in symbols_used(load) for one in walk(since))
    if load.source.container not in arrays - written_by(since) or changes_symbol:
        return None
    before[:] = [statement for statement in before if bound_by(statement) not in (name, loaded)]
    return replace(load, name=name)


def split_inputs(body: ir.Block) -> tuple[list[ir.Load], ir.Block]:
    """The loads for a map's range, and the rest of its body."""
    if body and isinstance(head := body[0], ir.Region) and head.kind == "map":
        return [load for load in head.body if isinstance(load, ir.Load)], body[1:]
    return [], body
