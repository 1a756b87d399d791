"""Transformations of control flow. Those of loops take a loop region and a cycle of states alike."""

from dataflow import lazy
from dataflow.transformation.absent import for_other_devices
from dataflow.transformation.interstate.loop_detection import LoopLifting
from dataflow.transformation.interstate.loop_to_map import LoopToMap, MoveLoopIntoMap
from dataflow.transformation.interstate.loop_unroll import LoopPeeling, LoopUnroll, TrivialLoopElimination
from dataflow.transformation.interstate.multistate_inline import InlineMultistateSDFG
from dataflow.transformation.interstate.sdfg_nesting import InlineSDFG, InlineTransients, NestSDFG, RefineNestedAccess
from dataflow.transformation.interstate.state_elimination import (
    DeadStateElimination,
    EndStateElimination,
    FalseConditionElimination,
    StartStateElimination,
    StateAssignElimination,
    TrueConditionElimination,
)
from dataflow.transformation.interstate.state_fusion import (
    BlockFusion,
    RegionInlining,
    StateFusion,
    StateFusionExtended,
)

__all__ = [
    "BlockFusion", "DeadStateElimination", "EndStateElimination", "FalseConditionElimination", "InlineMultistateSDFG",
    "InlineSDFG", "InlineTransients", "LoopLifting", "LoopPeeling", "LoopToMap", "LoopUnroll", "MoveLoopIntoMap",
    "NestSDFG", "RefineNestedAccess", "RegionInlining", "StartStateElimination", "StateAssignElimination",
    "StateFusion", "StateFusionExtended", "TrivialLoopElimination", "TrueConditionElimination",
]  # fmt: skip

for_other_devices(__name__, "FPGATransformSDFG FPGATransformState GPUTransformSDFG")
lazy.submodules(
    __name__,
    "block_fusion loop_lifting loop_peeling move_loop_into_map state_fusion_with_happens_before "
    "trivial_loop_elimination",
)
