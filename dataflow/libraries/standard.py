"""Reductions, transpositions, and nodes that write their own C."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from dataflow import data, lazy, library
from dataflow.dtypes import Language
from dataflow.libraries.built_in import window
from dataflow.libraries.operation import Operands, Operation
from dataflow.libraries.reduce import Reduce
from dataflow.nodes import LibraryNode, Tasklet
from dataflow.numpy_frontend.library.entries import Operand
from dataflow.numpy_frontend.library.tracing import np
from dataflow.properties import ListProperty, Property, TypeClassProperty
from dataflow.sdfg.sdfg import SDFG
from dataflow.sdfg.state import SDFGState

__all__ = ["CodeLibraryNode", "Reduce", "TensorTranspose", "Transpose"]


class Transpose(Operation, kind="transpose"):
    """`_out = _inp.T`, for a matrix."""

    required, outputs = ("_inp",), ("_out",)
    dtype = TypeClassProperty(allow_none=True, desc="A hint: the memlets give the types")

    def __init__(self, name: str, dtype: Any = None, location: Any = None) -> None:
        super().__init__(name, location=location)
        self.dtype = dtype

    def compute(self, given: Operands) -> Operand:
        return given.array("_inp", 2).T


class TensorTranspose(Operation, kind="tensor_transpose"):
    """`_out_tensor = alpha * np.transpose(_inp_tensor, axes) + beta * _out_tensor`."""

    required, outputs, factors = ("_inp_tensor",), ("_out_tensor",), ("alpha", "beta")
    axes = ListProperty(int, desc="As `np.transpose` takes them")
    alpha = Property(default=1, desc="The factor of the input")
    beta = Property(default=0, desc="The factor of the old values")

    def __init__(
        self, name: str, axes: Sequence[int] = (), alpha: Any = 1, beta: Any = 0, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(name, *args, **kwargs)
        self.axes, self.alpha, self.beta = axes, alpha, beta

    def compute(self, given: Operands) -> Operand:
        return given.blend(self.alpha, np.transpose(given.array("_inp_tensor", len(self.axes)), self.axes), self.beta)


class _ExpandCode(library.ExpandTransformation):
    @staticmethod
    def expansion(node: Any, parent_state: SDFGState, parent_sdfg: SDFG, *args: Any, **kwargs: Any) -> Tasklet:
        def described(memlet: Any) -> data.Data:
            outer = parent_sdfg.arrays[memlet.data]
            return outer if isinstance(outer, data.Scalar) else window(parent_sdfg, memlet)

        ins, outs = parent_state.data_edges(node)
        inputs = {edge.dst_conn: described(edge.data) for edge in ins}
        code = node.generate_code(inputs, {edge.src_conn: described(edge.data) for edge in outs})
        connectors = node.in_connectors, node.out_connectors
        return Tasklet(
            "custom_code", *connectors, code, Language.CPP, side_effects=node.has_side_effects, debuginfo=node.debuginfo
        )


class CodeLibraryNode(LibraryNode):
    """A node that becomes a tasklet in C. Subclasses give `generate_code`."""

    implementations: ClassVar[dict[str, Any]] = {"default": _ExpandCode}
    default_implementation = "default"
    has_side_effects = True
    language = Language.CPP
    """So a file that holds one needs `allow_c`: its attributes may end up in the code."""

    def __init__(
        self,
        input_names: Iterable[str],
        output_names: Iterable[str],
        *args: Any,
        name: str = "custom_code",
        **kwargs: Any,
    ) -> None:
        super().__init__(name.replace(" ", "_"), input_names, output_names, *args, **kwargs)

    def generate_code(self, inputs: Mapping[str, data.Data], outputs: Mapping[str, data.Data]) -> str:
        """The tasklet's code, given a descriptor for each connector."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `generate_code(self, inputs, outputs)`")


_MODULES = "code reduce transpose ttranspose"
lazy.submodules(__name__, " ".join(["nodes", _MODULES, *(f"nodes.{name}" for name in _MODULES.split())]))
library.register_library(__name__, "standard")
