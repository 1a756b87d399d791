"""From the loop IR to source text: the back end's passes, in order, and then a printer.

One more pass, `passes/narrowing.py`, has run already: lowering calls it, with what it knows of the symbols' ranges.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from codegen.expr import Contraction
from codegen.loops import Function
from codegen.passes.accumulators import promote_accumulators
from codegen.passes.code_motion import hoist_invariants
from codegen.passes.function_splitting import split_long_functions
from codegen.passes.index_set_splitting import split_index_sets
from codegen.passes.lifetimes import hoist_allocations, shorten_lifetimes
from codegen.passes.multiply_add import fuse_multiply_adds, inline_products, round_products
from codegen.passes.parallel_loops import outline_parallel_loops
from codegen.passes.summation import block_sums
from codegen.passes.trials import insert_trials
from codegen.printer import print_c
from codegen.vector_math import find_vector_calls

if TYPE_CHECKING:
    from codegen.cuda.library import Units


def emit_c(main: Function, contract: Contraction = "any") -> str:
    """The C of a program for the CPU."""
    body = inline_products(main.body, contract)
    body = hoist_allocations(body)
    body = shorten_lifetimes(body)
    body = hoist_invariants(body)
    body = split_index_sets(body)
    body = promote_accumulators(body)
    body = block_sums(body)
    body = round_products(body, contract)
    body = fuse_multiply_adds(body, contract)
    body = insert_trials(body)
    functions = outline_parallel_loops(replace(main, body=body))
    functions = [*split_long_functions(functions)]
    return print_c(functions, find_vector_calls(body))


def emit_cuda(main: Function, contract: Contraction = "any") -> Units:
    """The C for the host, and the CUDA C++ for the kernels, of a program for a GPU."""
    from codegen.cuda.host import print_cuda  # programs for the CPU do without it

    body = inline_products(main.body, contract)
    body = fuse_multiply_adds(body, contract)
    return print_cuda(replace(main, body=body))
