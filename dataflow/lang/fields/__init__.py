"""Fields, and the tree of nodes that they are placed in."""

from dataflow.lang.fields.axes import axes, i, ij, ijk, ijkl, ijl, ik, ikl, il, indices, j, jk, jkl, jl, k, kl, l
from dataflow.lang.fields.matrix_fields import MatrixField
from dataflow.lang.fields.scalar_fields import ScalarField, field
from dataflow.lang.fields.tree import FieldsBuilder, SNode, deactivate_all_snodes, root

__all__ = [
    "FieldsBuilder", "MatrixField", "SNode", "ScalarField", "axes", "deactivate_all_snodes", "field",
    "i", "ij", "ijk", "ijkl", "ijl", "ik", "ikl", "il", "indices", "j", "jk", "jkl", "jl", "k", "kl", "l",
    "root",
]  # fmt: skip
