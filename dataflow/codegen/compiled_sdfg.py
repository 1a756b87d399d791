"""The type of what `SDFG.compile` returns."""

from dataflow.runtime.compiled import CompiledSDFG

__all__ = ["CompiledSDFG"]
