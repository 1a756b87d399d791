"""If-conversion: compute both sides of a branch and select, which vectors can do and which never mispredicts."""

from __future__ import annotations

from dataclasses import replace

from codegen.expr import Expr, cast, identity, negated, op
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import cases_of
from dataflow.compiler.rewrites.legality import RewriteContext, require


def if_convert(branch: ir.Branch, counter: str, context: RewriteContext) -> ir.Block:
    """Legal if both sides only compute, and stay in bounds without the condition. `counter` is the innermost loop's.

    if c: A[i] = x   ->   A[i] = where(c, x, A[i])
    """
    is_on_data = all(cases_of(branch.condition, holds, relax=True) in ([[]], [[], []]) for holds in (True, False))
    require(is_on_data, "its condition keeps iterations apart")
    name = context.fresh("taken")
    taken = ir.reference(name, branch.condition.dtype)
    result: list[ir.Statement] = [ir.Let(name, branch.condition)]
    for arm, when in ((branch.body, taken), (branch.otherwise, negated(taken))):
        for statement in arm:
            require(isinstance(statement, ir.Let | ir.Load | ir.Store), "it does more than compute")
            for access in statement.accesses:
                _require_in_bounds(access.element, context)
            result += _predicate(statement, when, counter, context) if isinstance(statement, ir.Store) else [statement]
    return tuple(result)


def _require_in_bounds(element: ir.Element, context: RewriteContext) -> None:
    container = context.containers[element.container]
    margins = (m for at, size in zip(element.index, container.shape, strict=True) for m in (at, size - 1 - at))
    require(all(map(context.facts.implies, margins)), f"only the condition keeps {container.name!r} in bounds")


def _predicate(store: ir.Store, condition: Expr, counter: str, context: RewriteContext) -> ir.Block:
    """A store that always runs, and changes nothing where the condition is false."""
    container = context.containers[store.target.container]
    value, dtype = cast(store.value, container.dtype), container.dtype
    if store.reduction is not None:
        require(dtype.kind != "c" or store.reduction == "add", "multiplying by 1 changes a complex infinity")
        return (replace(store, value=op("where", condition, value, identity(store.reduction, dtype))),)
    is_own = container.kind == "cell" or any(counter in at.symbols for at in store.target.index)
    require(is_own or all(size == 1 for size in container.shape), "every iteration would write the same element")
    old = ir.Load(context.fresh("old"), store.target, dtype)
    return old, replace(store, value=op("where", condition, value, ir.reference(old.name, dtype)))
