"""Says how each map of an optimised program will run."""

from codegen.machine import Machine
from dataflow.compiler.algebra import Facts
from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.analysis.idioms import as_copy, as_matrix_product
from dataflow.compiler.explanation import Explanation, name_of
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, inside
from dataflow.compiler.ir.traversal import blocks_of, containers_of
from dataflow.compiler.lower.scatters import is_scheme
from dataflow.compiler.schedule.threads import Threading, threading


def note_schedules(program: ir.Program, machine: Machine, log: Explanation) -> None:
    containers = containers_of(program)

    def visit(block: ir.Block, facts: Facts) -> None:
        for statement in block:
            if is_scheme(statement):
                continue  # its pass has explained it
            if isinstance(statement, ir.Call) and (python := statement.callee.python) and statement.callee.function:
                subject = name_of(ir.Origin(statement.callee.function, python.place))
                log.note("call Python for", subject, "it is not compiled, and runs in program order")
            if isinstance(statement, ir.Map):
                body, subject = AccessSummary(statement.body, containers), name_of(statement.origin)
                if as_matrix_product(statement, containers) is not None:
                    log.note("call BLAS for", subject, "it is a matrix product (unless it turns out tiny)")
                    continue
                if as_copy(statement, containers) is not None:
                    log.note("treat as a copy", subject, "it only moves elements; a large one is blocked and threaded")
                    continue
                plan = threading(statement, body, facts, machine)
                reason = _how(statement, plan) if plan else _why_not(statement, body, facts)
                log.note("thread", subject, reason, bool(plan))
                if plan:
                    continue
            for inner in blocks_of(statement):
                visit(inner, inside(statement, facts))

    visit(program.body, argument_facts(program))


def _how(nest: ir.Map, plan: Threading) -> str:
    copies = "".join(f", each thread reducing into its own {ir.user_name(name)}" for name in plan.shared)
    when = "" if plan.surplus.is_constant else ", when the sizes make it worthwhile"
    return f"along {ir.user_name(nest.axes[plan.axis][0])}{copies}{when}"


def _why_not(nest: ir.Map, body: AccessSummary, facts: Facts) -> str:
    if nest.is_sequential:
        return f"its schedule was set to {nest.schedule.name}"
    if body.has_ordered_effects:
        return "it prints, calls Python or uses a stream, which keep their order"
    for dependence in body.dependences(nest.axes, 0, facts):
        if dependence.kind == "order":
            return f"two iterations may touch the same element of {ir.user_name(dependence.first.element.container)!r}"
    return "there is too little work"
