"""Transformations to apply by hand, and what is needed to write another."""

from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.transformation import dataflow, interstate
from dataflow.transformation.base import Match, Transformation
from dataflow.transformation.queries import require_independent

__all__ = ["Match", "Refusal", "Transformation", "dataflow", "interstate", "require", "require_independent"]

SIMPLIFICATIONS = (
    interstate.DeadStateElimination,
    interstate.InlineSDFG,
    interstate.StateFusion,
    dataflow.RedundantArray,
    dataflow.RedundantSecondArray,
    dataflow.DeadDataflowElimination,
)
"""The transformations that only ever make a graph smaller."""
