"""Transformations of all the maps in a subgraph."""

from dataflow import lazy
from dataflow.transformation.subgraph.fusion import CompositeFusion, MultiExpansion, StencilTiling, SubgraphFusion

__all__ = ["CompositeFusion", "MultiExpansion", "StencilTiling", "SubgraphFusion"]

lazy.submodules(__name__, "composite expansion stencil_tiling subgraph_fusion")
