"""Random transformations by hand."""

from dataflow.transformation import dataflow, interstate

KINDS = [getattr(module, name) for module in (dataflow, interstate) for name in module.__all__]
KINDS += [dataflow.MapFusion, interstate.StateFusion, interstate.LoopToMap] * 2
OPTIONS = {
    dataflow.MapTiling: {"tile_sizes": (2, 3)},
    dataflow.StripMining: {"tile_size": 2},
    dataflow.MapDimShuffle: {"parameters": ["j", "i"]},
}


def transformed(sdfg, rng, tries=6):
    """Changes the graph. Returns the names of the transformations that applied."""
    return [
        kind.__name__ for kind in rng.choices(KINDS, k=tries) if sdfg.apply_transformations(kind, OPTIONS.get(kind))
    ]
