"""Dead-code elimination for symbols and cells. Front ends emit them freely, and leave the sorting-out to this."""

from __future__ import annotations

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import map_blocks, symbols_used, walk


def eliminate_dead_values(block: ir.Block, loads_too: bool = False) -> ir.Block:
    """Drop the values and cells that no store, check or branch depends on.

    x = a + 1; y = a * 2; B[i] = y   ->   y = a * 2; B[i] = y

    `loads_too` is only legal in a flat program: until then, a load also stands for its bounds check.
    """
    statements = list(walk(block))
    cells = {s.container.name for s in statements if isinstance(s, ir.Allocate) and s.container.kind == "cell"}

    def defined_by(statement: ir.Statement) -> str | None:
        match statement:
            case ir.Let(name, _):
                return name
            case ir.Load(name, ir.Element(container)) if loads_too or container in cells:
                return name
            case ir.Store(ir.Element(name)) | ir.Allocate(ir.Container(name)) if name in cells:
                return name
        return None

    def needs(statement: ir.Statement) -> set[str]:
        if isinstance(statement, ir.Load) and statement.source.container in cells:
            return {statement.source.container}
        return symbols_used(statement)

    definitions: dict[str, list[ir.Statement]] = {}
    pending: list[ir.Statement] = []
    for statement in statements:
        name = defined_by(statement)
        (pending if name is None else definitions.setdefault(name, [])).append(statement)
    while pending and definitions:
        for name in needs(pending.pop()):
            pending += definitions.pop(name, ())

    def keep(old: ir.Block) -> ir.Block:
        return tuple([map_blocks(s, keep) for s in old if defined_by(s) not in definitions])

    return keep(block) if definitions else block
