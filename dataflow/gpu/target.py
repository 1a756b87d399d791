"""The target "cuda". Generating its code needs neither the extra nor a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import Var
from codegen.machine import Machine, host
from dataflow.compiler.generated import CodeObject, Generated
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.options import Options
from dataflow.gpu.foreign import device_view
from dataflow.gpu.function import DeviceFunction
from dataflow.runtime.conversions import as_view
from dataflow.runtime.target import Target

if TYPE_CHECKING:
    from dataflow.compiler.rewrites.legality import Pass


class CudaTarget(Target):
    name = "cuda"
    function_type = DeviceFunction
    has_own_memory = True

    @property
    def machine(self) -> Machine:
        return replace(host(), is_fine_grained=True)

    def passes(self) -> Sequence[Pass]:
        from dataflow.compiler.lower.gpu.host import refuse_unsupported
        from dataflow.compiler.lower.gpu.scatters import spread_scatters

        return refuse_unsupported, spread_scatters

    def generate(self, program: ir.Program, options: Options) -> Generated:
        from codegen.pipeline import emit_cuda
        from dataflow.compiler.lower.gpu.host import lower_for_gpu
        from dataflow.gpu.footprints import recorded

        main, faults = lower_for_gpu(program)
        launching, device, kernels = emit_cuda(main, options.contract)
        by_value = [one.name for one in main.parameters[: len(program.arguments)] if isinstance(one, Var)]
        details = {"host": launching, "kernels": kernels, "by_value": by_value, "footprints": recorded(program)}
        return Generated(device, faults, details=details)

    def source_files(self, name: str, generated: Generated) -> list[CodeObject]:
        """The kernels, and the C that launches them."""
        return [CodeObject(name, generated.code, "cu"), CodeObject(f"{name}_host", generated.details["host"])]

    def outline(self, name: str, value: Any) -> np.ndarray:
        return as_view(name, value) if (view := device_view(name, value)) is None else view.outline()

    def beside(self, owner: np.ndarray, view: np.ndarray) -> np.ndarray:
        return view if (on_device := device_view("", owner)) is None else on_device.like(view).outline()


CUDA = CudaTarget()
