"""The way from the IR to C."""

from __future__ import annotations

from dataclasses import dataclass, replace

from codegen.emit import emit_c
from dataflow.ir import nodes as ir
from dataflow.ir.traversal import deep_recursion, map_blocks, walk
from dataflow.lower.explain import note_schedules
from dataflow.lower.program import lower
from dataflow.optimize.explanation import Explanation
from dataflow.optimize.optimiser import optimised
from dataflow.passes.checks import with_checks_placed
from dataflow.passes.flatten import flattened
from dataflow.passes.prune import pruned


@dataclass(frozen=True)
class CodeObject:
    """One C file."""

    name: str
    code: str
    language: str = "c"

    @property
    def clean_code(self) -> str:
        return self.code


@dataclass(frozen=True)
class Generated:
    """A program's C, and what a caller must know beside its signature."""

    code: str
    faults: list[ir.Fault]
    written: frozenset[str]


def checked(program: ir.Program) -> ir.Program:
    """Flat, with every check that could not be proved in its place. Raises for an access that is sure to fail."""
    with deep_recursion():
        return with_checks_placed(flattened(program))


def _final(program: ir.Program, optimise: bool, log: Explanation) -> ir.Program:
    return optimised(program, log) if optimise else replace(program, body=pruned(program.body))


def explain(program: ir.Program) -> Explanation:
    """Takes a checked program."""
    with deep_recursion():
        note_schedules(_final(program, True, log := Explanation()), log)
        return log.settled()


def generate(program: ir.Program, check_in_place: bool = True, optimise: bool = True) -> Generated:
    """Takes a checked program."""
    with deep_recursion():
        body = program.body if check_in_place else _without_bounds_checks(program.body)
        main, faults = lower(_final(replace(program, body=body), optimise, Explanation()))
        written = frozenset(statement.target.container for statement in walk(body) if isinstance(statement, ir.Store))
        # Without the graph's elements, a compiled program keeps no graph alive and is small to send.
        bare = [ir.Fault(fault.exception, fault.message, ir.Origin(place=fault.origin.place)) for fault in faults]
        return Generated(emit_c(main), bare, written)


def _without_bounds_checks(block: ir.Block) -> ir.Block:
    """Drops the index checks inside loops that do work. Those made up front cost nothing, and stay."""

    def inside(old: ir.Block) -> ir.Block:
        return tuple(
            map_blocks(s, inside)
            for s in old
            if not (isinstance(s, ir.Check) and s.fault.exception is IndexError and s.fault.origin.spelling)
        )

    def is_work(statement: ir.Statement) -> bool:
        return isinstance(statement, ir.Map | ir.Loop | ir.Repeat) and any(
            isinstance(s, ir.Store) for s in walk(statement.body)
        )

    return tuple(map_blocks(s, inside if is_work(s) else _without_bounds_checks) for s in block)
