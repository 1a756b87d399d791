"""The passes that come with the package."""

from dataflow import lazy
from dataflow.transformation.passes.analysis import AccessSets, FindAccessStates, StateReachability
from dataflow.transformation.passes.constants import ConstantPropagation
from dataflow.transformation.passes.pattern_matching import (
    PatternApplyOnceEverywhere,
    PatternMatchAndApply,
    PatternMatchAndApplyRepeated,
)
from dataflow.transformation.passes.scalar_to_symbol import ScalarToSymbolPromotion
from dataflow.transformation.passes.simplify import (
    ArrayElimination,
    ConsolidateEdges,
    DeadDataflowElimination,
    DeadStateElimination,
    FuseStates,
    InlineSDFGs,
    RemoveUnusedSymbols,
    SimplifyPass,
    TransientReuse,
)

__all__ = [
    "AccessSets", "ArrayElimination", "ConsolidateEdges", "ConstantPropagation", "DeadDataflowElimination",
    "DeadStateElimination", "FindAccessStates", "FuseStates", "InlineSDFGs", "PatternApplyOnceEverywhere",
    "PatternMatchAndApply", "PatternMatchAndApplyRepeated", "RemoveUnusedSymbols", "ScalarToSymbolPromotion",
    "SimplifyPass", "StateReachability", "TransientReuse",
]  # fmt: skip

lazy.submodules(
    __name__,
    """array_elimination consolidate_edges constant_propagation dead_dataflow_elimination dead_state_elimination
    fusion_inline prune_symbols transient_reuse""",
)
