"""Factorisations, and what else `numpy.linalg` does. A matrix that is singular or not definite raises, as there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dataflow import lazy, library
from dataflow.libraries.operation import Operands, Operation, squeezed
from dataflow.numpy_frontend.library.entries import Operand
from dataflow.numpy_frontend.library.tracing import np
from dataflow.properties import ListProperty, Property

__all__ = ["Cholesky", "Det", "Inv", "Solve", "TensorDot"]


class _Factorisation(Operation):
    @property
    def can_expand(self) -> bool:
        """Loops are far slower than LAPACK, so they must be asked for."""
        return self.needs_expansion or self.chosen_implementation == "pure"


class Cholesky(_Factorisation, kind="cholesky"):
    """The triangular `_b` with `_b @ _b.conj().T == _a`; or unless `lower`, with `_b.conj().T @ _b == _a`."""

    required, outputs = ("_a",), ("_b",)
    lower = Property(dtype=bool, default=True, desc="Which triangle is read, and made")

    def __init__(self, name: str, lower: bool = True, *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)
        self.lower = lower

    def compute(self, given: Operands) -> Operand:
        return np.linalg.cholesky(given.array("_a", 2), upper=not self.lower)


class Solve(_Factorisation, kind="solve"):
    """The `_bout` with `_ain @ _bout == _bin`, for a vector or a matrix `_bin`."""

    required, outputs = ("_ain", "_bin"), ("_bout",)
    overwrite = Property(dtype=bool, desc="A hint that the inputs may be changed. They never are.")

    def compute(self, given: Operands) -> Operand:
        a = given.array("_ain", 2)
        return np.linalg.solve(a, squeezed(given.array("_bin"), 2 if a.shape[0] == 1 else 1))


class Inv(_Factorisation, kind="inv"):
    """`_aout`, the inverse of `_ain`."""

    required, outputs = ("_ain",), ("_aout",)
    overwrite = Property(dtype=bool, desc="A hint that the output is the input. The memlets tell that.")
    use_getri = Property(dtype=bool, default=True, desc="A hint at a routine of LAPACK")

    def __init__(self, name: str, overwrite_a: bool = False, use_getri: bool = True, *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)
        self.overwrite, self.use_getri = overwrite_a, use_getri

    def compute(self, given: Operands) -> Operand:
        return np.linalg.inv(given.array("_ain", 2))


class Det(_Factorisation, kind="det"):
    """`_result`, the determinant of `_a`."""

    required, outputs = ("_a",), ("_result",)

    def compute(self, given: Operands) -> Operand:
        return np.linalg.det(given.array("_a", 2))


class TensorDot(Operation, kind="tensor_dot"):
    """`np.tensordot` of its two inputs, with the result's axes in the order `permutation`."""

    required, outputs = ("_left_tensor", "_right_tensor"), ("_out_tensor",)
    left_axes = ListProperty(int, desc="The axes of `_left_tensor` that are summed over")
    right_axes = ListProperty(int, desc="Their partners in `_right_tensor`")
    permutation = ListProperty(int, allow_none=True, desc="As `np.transpose` takes it")

    def __init__(
        self,
        name: str,
        left_axes: Sequence[int] = (),
        right_axes: Sequence[int] = (),
        permutation: Sequence[int] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(name, *args, **kwargs)
        self.left_axes, self.right_axes, self.permutation = left_axes, right_axes, permutation

    def adapt(self, before: Any, after: Any, is_input: bool) -> bool:
        return not is_input or len(before) == len(after)

    def compute(self, given: Operands) -> Operand:
        result = np.tensordot(*map(given.array, self.required), axes=(self.left_axes, self.right_axes))
        return np.transpose(result, self.permutation) if self.permutation else result


_MODULES = "cholesky inv solve tensordot"
lazy.submodules(__name__, " ".join(["nodes", _MODULES, *(f"nodes.{name}" for name in _MODULES.split())]))
library.register_library(__name__, "linalg")
