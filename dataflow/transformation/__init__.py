"""Transformations to apply by hand, and what is needed to write another."""

from typing import TYPE_CHECKING

from dataflow import lazy
from dataflow.compiler.rewrites.legality import Refusal, require
from dataflow.transformation import dataflow, interstate
from dataflow.transformation.base import Match, Transformation
from dataflow.transformation.pass_pipeline import FixedPointPipeline, Pass, Pipeline
from dataflow.transformation.queries import require_independent
from dataflow.transformation.transformation import (
    MultiStateTransformation,
    PatternNode,
    PatternTransformation,
    SingleStateTransformation,
    SubgraphTransformation,
    experimental_cfg_block_compatible,
    single_level_sdfg_only,
)

__all__ = [
    "FixedPointPipeline", "Match", "MultiStateTransformation", "Pass", "PatternNode", "PatternTransformation",
    "Pipeline", "Refusal", "SingleStateTransformation", "SubgraphTransformation", "Transformation", "dataflow",
    "experimental_cfg_block_compatible", "interstate", "require", "require_independent", "single_level_sdfg_only",
]  # fmt: skip

if not TYPE_CHECKING:  # the other modules are imported when first asked for
    __getattr__, __dir__ = lazy.attributes(
        __name__,
        {
            "ExpandTransformation": "transformation.expansion",
        },
    )

SIMPLIFICATIONS = (
    interstate.DeadStateElimination,
    interstate.RegionInlining,
    interstate.InlineSDFG,
    interstate.InlineMultistateSDFG,
    interstate.StateAssignElimination,
    interstate.StateFusion,
    interstate.BlockFusion,
    dataflow.RedundantArray,
    dataflow.RedundantSecondArray,
    dataflow.DeadDataflowElimination,
)
"""The transformations that only ever make a graph smaller."""
