"""The way from the IR to a target's code."""

from __future__ import annotations

from dataclasses import replace

from codegen.pipeline import emit_c
from dataflow.compiler.algebra.boxes import any_point
from dataflow.compiler.analysis.liveness import Flow, is_among
from dataflow.compiler.generated import Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.passes import inspect, run_passes
from dataflow.compiler.ir.traversal import deep_recursion, map_blocks, walk, written_by
from dataflow.compiler.lower.cpu import lower
from dataflow.compiler.lower.explain import note_schedules
from dataflow.compiler.options import Options
from dataflow.compiler.rewrites.checks import place_checks
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.flatten import flatten
from dataflow.compiler.schedule import optimiser
from dataflow.compiler.schedule.explanation import Explanation
from dataflow.runtime.arguments import result_names


def checked(program: ir.Program) -> ir.Program:
    """Flat, with every check that could not be proved in its place. Raises for an access that is sure to fail."""
    with deep_recursion():
        inspect(program, "the front end")
        return run_passes(program, [("flattening", flatten), ("check placement", place_checks)])


def _final(program: ir.Program, options: Options, log: Explanation) -> ir.Program:
    if not options.optimize:
        return run_passes(
            program, [("dead-code elimination", lambda old: replace(old, body=eliminate_dead_values(old.body)))]
        )
    choices = optimiser.Options(options.fusion, options.dead_stores, options.fuse_unrelated, options.target == "cpu")
    return optimiser.optimise(program, log, choices)


def explain(program: ir.Program) -> Explanation:
    """Takes a checked program."""
    with deep_recursion():
        note_schedules(_final(program, Options(), log := Explanation()), log)
        return log.settled()


def generate(program: ir.Program, options: Options) -> Generated:
    with deep_recursion():
        if options.stage == "raw":
            program = checked(program)
        else:
            inspect(program, "the front end's own passes")
        written = written_by(program.body)
        results = result_names(program)
        overwritten = frozenset(c.name for c in program.arguments if c.name in results and _is_overwritten(c, program))
        if not options.check_bounds:
            program = replace(program, body=_without_bounds_checks(program.body))
        if options.stage != "optimised":
            program = _final(program, options, Explanation())
        if options.target == "cuda":
            from dataflow.gpu import target

            generated = target.generate(program, options.contract)
        else:
            main, faults = lower(program)
            generated = Generated(emit_c(main, options.contract), faults, written)
        return replace(generated, written=written, overwritten=overwritten)


def _is_overwritten(container: ir.Container, program: ir.Program) -> bool:
    """Whether a run that ends well writes every element, and reads none before that."""
    facts = argument_facts(program)
    flow, (point, there) = Flow(program.body, container, facts), any_point(container.box, facts)
    return not flow.reads_old_values and is_among(point, flow.overwritten, container, there)


def _without_bounds_checks(block: ir.Block) -> ir.Block:
    """Drops the index checks inside loops that do work. Those made up front cost nothing, and stay."""

    def inside(old: ir.Block) -> ir.Block:
        return tuple(map_blocks(s, inside) for s in old if not (isinstance(s, ir.Check) and s.fault.is_bounds_check))

    def is_work(statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Map | ir.Loop | ir.Repeat) and any(
            isinstance(s, ir.Store) for s in walk(statement.body)
        )

    return tuple(map_blocks(s, inside if is_work(s) else _without_bounds_checks) for s in block)
