"""Rewrites the scatters of a program into maps that can be spread over a grid."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from codegen.machine import host
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, facts_after, inside
from dataflow.compiler.ir.traversal import containers_of, map_blocks, walk
from dataflow.compiler.lower.gpu.schedule import spread
from dataflow.compiler.lower.last_stores import Scatters


def with_parallel_scatters(program: ir.Program) -> ir.Program:
    containers, numbers = containers_of(program), count()
    scatters = Scatters(containers, host())

    def converted(statement: ir.Statement, facts: Facts) -> ir.Statement:
        if isinstance(statement, ir.Map):
            if block := scatters.on_gpu(statement, facts, lambda nest: spread(nest, containers, facts) is not None):
                return ir.Labelled(f"scatter@device{next(numbers)}", block)  # its memory goes back at the end
            if spread(statement, containers, facts):
                return statement
        return map_blocks(statement, lambda inner: convert(inner, inside(statement, facts)))

    def convert(block: ir.Block, facts: Facts) -> ir.Block:
        result = []
        for statement in block:
            result.append(converted(statement, facts) if _stores_by_data(statement, containers) else statement)
            facts = facts_after(statement, facts)
        return tuple(result)

    return replace(program, body=convert(program.body, argument_facts(program)))


def _stores_by_data(statement: ir.Statement, containers: dict[str, ir.Container]) -> bool:
    """A quick test, which spares most statements the proofs."""
    return any(isinstance(s, ir.Map) and AccessSummary(s.body, containers).scattered for s in walk((statement,)))
