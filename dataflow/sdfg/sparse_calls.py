"""Calls of graphs that have sparse containers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow.runtime.compiled import CompiledSDFG

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


def with_sparse_arguments(function: CompiledSDFG, sdfg: SDFG) -> CompiledSDFG:
    return function
