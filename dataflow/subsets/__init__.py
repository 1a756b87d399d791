"""Parts of arrays: one strided range for each dimension."""

# ruff: noqa: F401
from dataflow.compiler.algebra.boxes import Answer
from dataflow.subsets.dimensions import wide_axes
from dataflow.subsets.ranges import Indices, Range
from dataflow.subsets.unions import SubsetUnion, bounding_box_union, intersects, list_union, union

Subset = Range

__all__ = [
    "Answer", "Indices", "Range", "Subset", "SubsetUnion", "bounding_box_union", "intersects", "list_union", "union",
]  # fmt: skip
