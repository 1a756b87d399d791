"""The transformations that only ever make a graph smaller."""

from dataflow.transformation.dataflow import DeadDataflowElimination, RedundantArray, RedundantSecondArray
from dataflow.transformation.interstate import DeadStateElimination, InlineSDFG, StateFusion

SIMPLIFICATIONS = (
    DeadStateElimination,
    InlineSDFG,
    StateFusion,
    RedundantArray,
    RedundantSecondArray,
    DeadDataflowElimination,
)
