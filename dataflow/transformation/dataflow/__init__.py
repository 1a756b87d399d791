"""Transformations within a state."""

from dataflow import lazy
from dataflow.transformation.absent import for_other_devices
from dataflow.transformation.dataflow.connectors import PruneConnectors, PruneSymbols
from dataflow.transformation.dataflow.fusion import BufferTiling, MapFusion, OTFMapFusion
from dataflow.transformation.dataflow.maps import (
    MapCollapse,
    MapDimShuffle,
    MapExpansion,
    MapFission,
    MapInterchange,
    MapUnroll,
    TrivialMapElimination,
    TrivialMapRangeElimination,
)
from dataflow.transformation.dataflow.reductions import (
    AccumulateTransient,
    MapReduceFusion,
    MapWCRFusion,
    ReduceExpansion,
)
from dataflow.transformation.dataflow.storage import (
    CopyToMap,
    DeadDataflowElimination,
    InLocalStorage,
    InMergeArrays,
    MergeSourceSinkArrays,
    OutLocalStorage,
    OutMergeArrays,
    RedundantArray,
    RedundantArrayCopying,
    RedundantSecondArray,
    RemoveSliceView,
    TransientShrinking,
)
from dataflow.transformation.dataflow.storage import LocalStorage as LocalStorage
from dataflow.transformation.dataflow.tasklets import (
    AugAssignToWCR,
    TaskletFusion,
    TrivialTaskletElimination,
    WCRToAugAssign,
)
from dataflow.transformation.dataflow.tiling import MapTiling, MapTilingWithOverlap, StripMining, Vectorization
from dataflow.transformation.interstate.map_to_loop import MapToForLoop, MapToForLoopRegion

__all__ = [
    "AccumulateTransient",
    "AugAssignToWCR",
    "BufferTiling",
    "CopyToMap",
    "DeadDataflowElimination",
    "InLocalStorage",
    "InMergeArrays",
    "MapCollapse",
    "MapDimShuffle",
    "MapExpansion",
    "MapFission",
    "MapFusion",
    "MapInterchange",
    "MapReduceFusion",
    "MapTiling",
    "MapTilingWithOverlap",
    "MapToForLoop",
    "MapToForLoopRegion",
    "MapUnroll",
    "MapWCRFusion",
    "MergeSourceSinkArrays",
    "OTFMapFusion",
    "OutLocalStorage",
    "OutMergeArrays",
    "PruneConnectors",
    "PruneSymbols",
    "ReduceExpansion",
    "RedundantArray",
    "RedundantArrayCopying",
    "RedundantSecondArray",
    "RemoveSliceView",
    "StripMining",
    "TaskletFusion",
    "TransientShrinking",
    "TrivialMapElimination",
    "TrivialMapRangeElimination",
    "TrivialTaskletElimination",
    "Vectorization",
    "WCRToAugAssign",
]  # fmt: skip

# DaCe has a transformation for each of these special cases.
RedundantArrayCopyingIn, RedundantArrayCopying2 = RedundantArrayCopying, RedundantSecondArray
RedundantReadSlice = RedundantWriteSlice = SqueezeViewRemove = UnsqueezeViewRemove = RemoveSliceView

for_other_devices(
    __name__,
    "DoubleBuffering GPUTransformMap GPUTransformLocalStorage MPITransformMap StreamingComposition StreamingMemory",
)
lazy.submodules(
    __name__,
    """buffer_tiling copy_to_map local_storage map_collapse map_dim_shuffle map_expansion map_fission map_for_loop
    map_fusion map_interchange map_unroll mapreduce merge_arrays otf_map_fusion prune_connectors reduce_expansion
    redundant_array redundant_array_copying stream_transient streaming_memory strip_mining tasklet_fusion
    tiling_with_overlap trivial_map_elimination trivial_map_range_elimination trivial_tasklet_elimination
    vectorization wcr_conversion""",
)
