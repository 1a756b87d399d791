"""LAPACK's own routines, on matrices as they are indexed. Pivots count from 1, and `_res` gets LAPACK's `info`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from codegen.expr import DType
from dataflow import lazy, library
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError
from dataflow.libraries.operation import Operands, Operation, squeezed
from dataflow.numpy_frontend.core.arrays import View, copied, empty
from dataflow.numpy_frontend.library.callees import operand
from dataflow.properties import Property, SymbolicProperty
from dataflow.sdfg.to_ir.site import Site

__all__ = ["Getrf", "Getri", "Getrs", "Potrf"]


def _routine(name: str, matrix: np.ndarray) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, (matrix,))


def _from_zero(pivots: np.ndarray) -> np.ndarray:
    """As SciPy takes them. It would not notice one that is outside the matrix."""
    if np.any((pivots < 1) | (pivots > len(pivots))):
        raise IndexError(f"a pivot is not between 1 and {len(pivots)}. Pass those that Getrf gave.")
    return pivots - 1


def _getrf(a: np.ndarray, pivots: np.ndarray, info: np.ndarray) -> None:
    a[...], rows, info[...] = _routine("getrf", a)(a)
    pivots[...] = rows + 1


def _getri(a: np.ndarray, pivots: np.ndarray, info: np.ndarray) -> None:
    a[...], info[...] = _routine("getri", a)(a, _from_zero(pivots))


def _getrs(right: np.ndarray, a: np.ndarray, pivots: np.ndarray, info: np.ndarray) -> None:
    right[...], info[...] = _routine("getrs", a)(a, _from_zero(pivots), right)


def _potrf(a: np.ndarray, info: np.ndarray, lower: int) -> None:
    a[...], info[...] = _routine("potrf", a)(a, lower=lower, clean=False)


class _Routine(Operation):
    """Its function of this module works in a copy of one input, which becomes the first output."""

    outputs: ClassVar[Sequence[str]] = ("_xout", "_res")
    n = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the size")

    def __init__(self, name: str, n: Any = None, **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self.n = n

    @property
    def can_expand(self) -> bool:
        return self.needs_expansion

    def matrix(self, given: Operands, connector: str) -> View:
        a = given.array(connector, 2).array
        given.builder.require_same(*a.shape, f"{connector!r} must be square, but is ", a.shape[0], " by ", a.shape[1])
        return copied(given.builder, a)

    def pivots(self, given: Operands, count: Poly) -> View:
        pivots = given.raw("_ipiv", 1).array
        if pivots.ndim != 1 or pivots.dtype.kind not in "iu":
            raise CodeError("'_ipiv' must be a vector of integers")
        given.builder.require_same(pivots.shape[0], count, "it has ", pivots.shape[0], " pivots for ", count, " rows")
        return copied(given.builder, pivots)

    def arrays(self, given: Operands) -> tuple[list[View], list[View]]:
        """What the function takes before `info`: the outputs, then the other inputs."""
        return [self.matrix(given, "_xin")], []

    def emit(self, site: Site) -> None:
        given = Operands(site, self.outputs[0])
        given.dtype = _working_type(site.inputs[self.required[0]].container.dtype)
        (written, read), info = self.arrays(given), empty(given.builder, np.dtype(np.int32), ())
        operands = *(operand(one, writes=True) for one in written), *map(operand, read), operand(info, False, True)
        keywords = (("lower", int(self.lower)),) if isinstance(self, Potrf) else ()
        callee = ir.Callee(f"{__name__}:_{self.routine}", keywords)
        given.builder.emit(ir.Call(callee, operands, has_outside_effects=bool(read)))  # a wrong pivot raises
        for connector, array in zip(self.outputs, (*written, info), strict=True):
            given.store(array, site.outputs[connector])

    @property
    def routine(self) -> str:
        return next(base.__name__.lower() for base in type(self).__mro__ if base.__module__ == __name__)


def _working_type(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


class Getrf(_Routine, kind="getrf"):
    """The LU factors `_xout` of the square matrix `_xin`, and the pivots `_ipiv`."""

    required, outputs = ("_xin",), ("_xout", "_ipiv", "_res")

    def arrays(self, given: Operands) -> tuple[list[View], list[View]]:
        a = self.matrix(given, "_xin")
        return [a, empty(given.builder, np.dtype(np.int32), a.shape[:1], zeroed=True)], []


class Getri(_Routine, kind="getri"):
    """The inverse `_xout`, from the LU factors `_xin` and the pivots `_ipiv`."""

    required = ("_xin", "_ipiv")

    def arrays(self, given: Operands) -> tuple[list[View], list[View]]:
        return [a := self.matrix(given, "_xin")], [self.pivots(given, a.shape[0])]


class Getrs(_Routine, kind="getrs"):
    """The solution `_rhs_out` for `_rhs_in`, from the LU factors `_a` and the pivots `_ipiv`."""

    required, outputs = ("_a", "_ipiv", "_rhs_in"), ("_rhs_out", "_res")

    def arrays(self, given: Operands) -> tuple[list[View], list[View]]:
        a, right = self.matrix(given, "_a"), squeezed(given.array("_rhs_in"), 1).array
        given.builder.require_same(
            right.shape[0], a.shape[0], "'_rhs_in' has ", right.shape[0], " rows, not ", a.shape[0]
        )
        return [copied(given.builder, right)], [a, self.pivots(given, a.shape[0])]


class Potrf(_Routine, kind="potrf"):
    """`_xin` with one triangle replaced by its Cholesky factor, as `_xout`."""

    required = ("_xin",)
    lower = Property(dtype=bool, default=True, desc="Which triangle is read, and made")

    def __init__(self, name: str, lower: bool = True, n: Any = None, **kwargs: Any) -> None:
        super().__init__(name, n, **kwargs)
        self.lower = lower


_MODULES = "getrf getri getrs potrf"
lazy.submodules(__name__, " ".join(["nodes", _MODULES, *(f"nodes.{name}" for name in _MODULES.split())]))
library.register_library(__name__, "lapack")
