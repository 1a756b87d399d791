"""The one way from a program to a function, for graphs and for every front end."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from dataflow.compiler.generated import Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.results import result_names
from dataflow.compiler.options import Options
from dataflow.runtime.arguments import Signature
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.runtime.index import looked_up
from dataflow.runtime.persistence import KeepingFunction, is_kept
from dataflow.runtime.target import CPU, Target

_NOTHING: Mapping[str, Any] = MappingProxyType({})


def generated(program: ir.Program, target: Target = CPU, **choices: Any) -> Generated:
    """The program's code, which needs no compiler. The choices are the fields of `Options`."""
    options = Options(target.machine, **choices)

    def generate() -> Generated:
        from dataflow.compiler import pipeline  # most of the library, which a warm start does without

        return pipeline.generate(program, options, target)

    return looked_up(program, (target.name, options), generate)


def compiled(
    program: ir.Program,
    positional: Sequence[str] = (),
    *,
    target: Target = CPU,
    fixed: Mapping[str, Any] = _NOTHING,
    threads: int | None = None,
    constants: Mapping[str, Any] = _NOTHING,
    unused: frozenset[str] = frozenset(),
    **choices: Any,
) -> CompiledSDFG:
    """`positional` names the arguments and symbols that a call may pass by position, in order.

    `fixed` binds arguments once, so that calls neither pass nor check them; names that the program lacks are ignored.
    Only the address of such an array is taken: that it is what the code expects is the caller's promise. Calls use at
    most `threads` threads. See `Signature` for `constants` and `unused`, and `Options` for the other choices.
    """
    code = generated(program, target, **choices)
    bound: dict[str, np.ndarray] = {c.name: fixed[c.name] for c in program.arguments if c.name in fixed}
    signature = Signature(
        program.name, program.arguments, dict(program.symbols), tuple(positional), code.written, dict(constants),
        unused, frozenset(bound), result_names(program), code.overwritten,
    )  # fmt: skip
    function = target.function_type(signature, code, bound, threads)
    return KeepingFunction(function, signature, code) if any(map(is_kept, signature.passed)) else function
