"""The target "cuda", as `runtime.build` sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from codegen.passes.multiply_add import Contraction
from dataflow.compiler.generated import Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.gpu.function import DeviceFunction
from dataflow.runtime.arguments import Signature


def generate(program: ir.Program, contract: Contraction = "any") -> Generated:
    """Takes a program that is checked and optimised. Needs neither the extra nor a GPU."""
    from codegen.cuda.host import emit_cuda  # a warm start does without these
    from codegen.expr import Var
    from dataflow.compiler.lower.gpu.host import lower_for_gpu
    from dataflow.gpu.footprints import recorded

    main, faults = lower_for_gpu(program)
    host, device, kernels = emit_cuda(main, contract)
    by_value = [one.name for one in main.parameters[: len(program.arguments)] if isinstance(one, Var)]
    details = {"host": host, "kernels": kernels, "by_value": by_value, "footprints": recorded(program)}
    return Generated(device, faults, frozenset(), details=details)


def load(signature: Signature, generated: Generated, fixed: Mapping[str, Any]) -> Any:
    return DeviceFunction(signature, generated, fixed)
