"""Decides between each call's callee and its expansion, so that no later pass meets a call with loops inside."""

from __future__ import annotations

from dataclasses import replace

from codegen.expr import FALSE, TRUE
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import replace_each, walk
from dataflow.compiler.rewrites.legality import RewriteContext


def expand_calls(block: ir.Block, context: RewriteContext) -> ir.Block:
    """Versioning: the callee where it pays, and elsewhere the expansion, which is then optimised like any loops.

    call f(A) if c, or expand to: S   ->   if c: call f(A); else: S
    """

    def versions(call: ir.Call) -> ir.Block:
        bare = replace(call, body=(), worthwhile=TRUE)
        if call.worthwhile == TRUE or not call.body:
            return (bare,)
        return call.body if call.worthwhile == FALSE else (ir.Branch(call.worthwhile, (bare,), call.body),)

    if not any(isinstance(statement, ir.Call) for statement in walk(block)):
        return block
    return inline_calls(block) if context.options.machine.is_fine_grained else replace_each(block, ir.Call, versions)


def inline_calls(block: ir.Block) -> ir.Block:
    """Inlining, for a GPU or a graph, which can call nothing. Legal if every call has an expansion.

    call f(A) if c, or expand to: S   ->   S
    """

    def expansion(call: ir.Call) -> ir.Block:
        if call.callee.source is not None:
            raise NotImplementedError(f"{call.callee.function} is written in C, so it cannot run on a GPU. Use Python.")
        if call.callee.python is not None:
            raise NotImplementedError(f"{call.callee.function} runs in Python, which a graph or a GPU cannot call.")
        if not call.body:
            raise NotImplementedError(
                f"{call.callee.function} cannot be part of a graph, or run on a GPU. Call it outside the function."
            )
        return call.body

    return replace_each(block, ir.Call, expansion)
