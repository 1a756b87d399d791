"""From the loop IR to source text: the back end's passes, in order, and then a printer."""

from __future__ import annotations

from dataclasses import replace

from codegen.loops import Function
from codegen.passes.accumulators import promote_accumulators
from codegen.passes.code_motion import hoist_invariants
from codegen.passes.function_splitting import split_long_functions
from codegen.passes.index_set_splitting import split_index_sets
from codegen.passes.lifetimes import shorten_lifetimes
from codegen.passes.multiply_add import Contraction, inline_products, round_products
from codegen.passes.parallel_loops import outline_parallel_loops
from codegen.passes.summation import block_sums
from codegen.printer import print_c
from codegen.trials import with_trials


def emit_c(main: Function, contract: Contraction = "any") -> str:
    """The C of a program for the CPU."""
    body = inline_products(main.body) if contract == "any" else main.body
    body = shorten_lifetimes(body)
    body = hoist_invariants(body)
    body = split_index_sets(body)
    body = promote_accumulators(body)
    body = block_sums(body)
    body = round_products(body, contract)
    body = with_trials(body)
    functions = outline_parallel_loops(replace(main, body=body))
    return print_c([*split_long_functions(functions)], contract)
