"""Several tasklets for one of plain assignments, so that `MapFission` can part what a front end has merged."""

import ast
from collections.abc import Sequence, Set

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in
from dataflow.compiler.ir.traversal import allocated_in, walk
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.statements import names_assigned
from dataflow.compiler.rewrites.legality import RewriteContext
from dataflow.dtypes import Language
from dataflow.sdfg.to_ir.free_symbols import code_of
from dataflow.transformation.dataflow.tasklets import with_code
from dataflow.transformation.steps import connector_of, head_of, is_point, new_step, touches_of


def split_tasklet(step: ir.Statement, context: RewriteContext) -> ir.Block:
    """Any step that cannot be split stays as it is."""
    if not isinstance(step, ir.Region) or step.kind != "tasklet" or not _is_simple(step, context):
        return (step,)
    return tuple(part for run in _in_sequence(step) for part in _by_output(run))


def _is_simple(step: ir.Region, context: RewriteContext) -> bool:
    """Whether it only assigns, and uses nothing but the single elements at its connectors."""
    node, touches = step.origin.element, touches_of(step)
    if node.language is not Language.Python or node.side_effects:
        return False
    return (
        all(isinstance(one, ast.Assign) for one in code_of(node).statements)
        and all(is_point(one.box) and context.containers[one.container].kind != "stream" for one in touches)
        and containers_in(step.body) - allocated_in(step.body) <= {one.container for one in touches}
        and not any(one.has_outside_effects or isinstance(one, ir.Call) for one in walk((step,)))
        and not any(isinstance(one, ir.Load) for one in head_of(step))
    )


def _names(statements: Sequence[ast.stmt]) -> set[str]:
    return names_assigned(*statements).union(*map(names_read, statements))


def _part(step: ir.Region, statements: Sequence[ast.stmt]) -> ir.Region:
    """The tasklet of some of the statements, with the connectors that they name."""
    node, names = step.origin.element, _names(statements)
    inputs, outputs = (
        {name: kind for name, kind in side.items() if name in names}
        for side in (node.in_connectors, node.out_connectors)
    )
    twin = with_code(node, inputs, outputs, "\n".join(map(ast.unparse, statements)))
    touches = [one for one in touches_of(step) if connector_of(one) in names]
    return new_step(twin, touches, [step], accumulates=not code_of(twin).indexed.isdisjoint(outputs))


def _containers(step: ir.Region, connectors: Set[str], writes: bool) -> set[str]:
    return {one.container for one in touches_of(step) if connector_of(one) in connectors and one.writes == writes}


def _in_sequence(step: ir.Region) -> list[ir.Region]:
    """Cut wherever no variable passes, and each value is still read and written in the same order."""
    code = code_of(step.origin.element)
    for at in range(1, len(code.statements)):
        first, second = code.statements[:at], code.statements[at:]
        before, after = _names(first), _names(second)
        earlier, later = _containers(step, before, True), _containers(step, after, True)
        # A connector that is not indexed is read before all the code, or written after it.
        read_ahead = _containers(step, after - code.indexed, False)
        held_back = _containers(step, before - code.indexed, True)
        if not earlier or not later or before & after & code.assigns or read_ahead & earlier:
            continue
        if held_back.isdisjoint(later | _containers(step, after, False)):
            head, tail = _part(step, first), _part(step, second)
            indexed = [code_of(part.origin.element).indexed for part in (head, tail)]
            if indexed == [code.indexed & before, code.indexed & after]:
                return [head, *_in_sequence(tail)]
    return [step]


def _slice(statements: Sequence[ast.stmt], outputs: Set[str]) -> list[ast.stmt]:
    """Those that some outputs depend on."""
    kept, names = list[ast.stmt](), set(outputs)
    for statement in reversed(statements):
        if not names.isdisjoint(names_assigned(statement)):
            kept.insert(0, statement)
            names |= _names([statement])
    return kept


def _by_output(step: ir.Region) -> list[ir.Region]:
    """A tasklet for each container that is written, which works out all that it needs."""
    code, touches, outputs = code_of(step.origin.element), touches_of(step), step.origin.element.out_connectors.keys()
    written = dict.fromkeys(one.container for one in touches if one.writes)
    if len(written) < 2 or code.indexed or not code.always_assigns >= outputs or any(one.dynamic for one in touches):
        return [step]
    parts: dict[str, ir.Region] = {}
    for name in written:
        own = {connector_of(one) for one in touches if one.writes and one.container == name}
        parts[name] = _part(step, _slice(code.statements, own))
        if _containers(parts[name], outputs, True) != {name}:
            return [step]
    ordered: list[ir.Region] = []
    while parts:  # each must read its inputs before another overwrites them
        needed = {one.container for name, part in parts.items() for one in touches_of(part) if one.container != name}
        if not (ready := [name for name in parts if name not in needed]):
            return [step]
        ordered += map(parts.pop, ready)
    return ordered
