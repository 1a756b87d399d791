"""The compiler's passes, in order: from the IR that a front end makes to a target's code.

A pass is a function `(block, context) -> block` over the body of a program. To add one, write it in `rewrites/` and
name it in a list below. `DATAFLOW_IR=verify` verifies the IR after each pass, and `DATAFLOW_IR=dump` prints it too.
After these lists come the target's own passes and its lowering, and then those on loops in `codegen/pipeline.py`.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.explanation import Explanation
from dataflow.compiler.generated import Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.results import result_names
from dataflow.compiler.ir.traversal import deep_recursion, written_by
from dataflow.compiler.lower.explain import note_schedules
from dataflow.compiler.lower.scatters import parallelise_scatters
from dataflow.compiler.options import Options, debug_mode
from dataflow.compiler.rewrites.calls import expand_calls
from dataflow.compiler.rewrites.checks import drop_bounds_checks, place_checks
from dataflow.compiler.rewrites.dead_code import eliminate_dead_branches, eliminate_dead_code
from dataflow.compiler.rewrites.flatten import flatten, sparse_positions
from dataflow.compiler.rewrites.legality import Pass, RewriteContext
from dataflow.compiler.rewrites.loops import remove_unit_loops
from dataflow.compiler.rewrites.reductions import recognise_reductions
from dataflow.compiler.schedule.memory import eliminate_unread_stores
from dataflow.compiler.schedule.nests import shape_inner_loops, shape_outer_loops
from dataflow.compiler.schedule.restructuring import restructure_loops, simplify

CHECKING: Sequence[Pass] = (
    expand_calls,  # choose between each callee and its loops
    flatten,  # dissolve regions and views, and write out every bounds check
    place_checks,  # prove the checks away, or hoist them; no later pass has to prove an access safe
)
OPTIMISING: Sequence[Pass] = (
    remove_unit_loops,
    eliminate_dead_branches,
    eliminate_unread_stores,
    simplify,  # store forwarding, common subexpressions, branch merging
    recognise_reductions,
    eliminate_dead_code,
    restructure_loops,  # parallelisation, fusion, recomputation, array contraction, interchange
    eliminate_unread_stores,
    shape_outer_loops,  # outer-loop vectorisation; allocations are hoisted, reused and left unzeroed
    shape_inner_loops,  # if-conversion, coalescing, tiling, unroll-and-jam
)
_DEFAULTS = Options()


class CodeGenerator(Protocol):
    """What the compiler needs of a target. See `runtime.target.Target`."""

    def passes(self) -> Sequence[Pass]: ...
    def generate(self, program: ir.Program, options: Options) -> Generated: ...


def run_passes(
    passes: Sequence[Pass], program: ir.Program, options: Options = _DEFAULTS, log: Explanation | None = None
) -> ir.Program:
    with deep_recursion():
        context = replace(RewriteContext.of(program), options=options, log=log or Explanation())
        for one in passes:
            program, before = replace(program, body=one(program.body, context)), program
            _verify_and_dump(program, one.__name__, before)
        return program


def make_safe(program: ir.Program, options: Options = _DEFAULTS) -> ir.Program:
    """From the stage "raw" to "checked". Raises for an access that is sure to fail."""
    with deep_recursion():
        _verify_and_dump(program, "the front end")
        return replace(run_passes(CHECKING, program, options), positions=sparse_positions(program))


def optimise(program: ir.Program, options: Options = _DEFAULTS, log: Explanation | None = None) -> ir.Program:
    """From the stage "checked" to "optimised"."""
    return run_passes(OPTIMISING if options.optimize else [eliminate_dead_code], program, options, log)


def explain(program: ir.Program) -> Explanation:
    """Takes a checked program."""
    with deep_recursion():
        options, log = Options(), Explanation()
        program = run_passes([*OPTIMISING, parallelise_scatters], program, options, log)
        note_schedules(program, options.machine, log)
        return log.settled()


def generate(program: ir.Program, options: Options, target: CodeGenerator) -> Generated:
    with deep_recursion():
        if options.stage == "raw":
            program = make_safe(program, options)
        else:
            _verify_and_dump(program, "the front end's own passes")
        written = written_by(program.body)
        results = result_names(program)
        overwritten = frozenset(c.name for c in program.arguments if c.name in results and _is_overwritten(c, program))
        if not options.check_bounds:
            program = run_passes([drop_bounds_checks], program)
        if options.stage != "optimised":
            program = optimise(program, options)
        generated = target.generate(run_passes(target.passes(), program, options), options)
        return replace(generated, written=written, overwritten=overwritten)


def _is_overwritten(container: ir.Container, program: ir.Program) -> bool:
    """Whether a run that ends well writes every element, and reads none before that."""
    flow = Flow(program.body, container, facts := argument_facts(program))
    return not flow.reads_old_values and flow.overwrites(container.box, facts)


def _verify_and_dump(program: ir.Program, made_by: str, before: ir.Program | None = None) -> None:
    """Verify and print the program, as far as `DATAFLOW_IR` asks for that."""
    if not (mode := debug_mode()):
        return
    if program == before:
        if mode == "dump":
            print(f"# after {made_by}: no change\n", file=sys.stderr)
        return
    from dataflow.compiler.ir.printer import format_program
    from dataflow.compiler.ir.verifier import VerificationError, verify

    if mode == "dump":
        print(f"# after {made_by}\n{format_program(program)}\n", file=sys.stderr)
    try:
        verify(program)
    except VerificationError as error:
        raise VerificationError(f"the IR of {program.name} is malformed after {made_by}: {error}") from None
