"""Products of matrices and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from types import ModuleType
from typing import Any

from dataflow import lazy, library
from dataflow.compiler.algebra import ONE, Poly
from dataflow.compiler.python.typed import CodeError
from dataflow.libraries import blas_calls
from dataflow.libraries import blas_environments as environments
from dataflow.libraries.operation import Operands, Operation, is_nonzero, squeezed
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.library.entries import Operand, entry
from dataflow.numpy_frontend.library.tracing import np, traced
from dataflow.properties import Property, SymbolicProperty, TypeClassProperty
from dataflow.symbolic import symbol

__all__ = ["Axpy", "BatchedMatMul", "Dot", "Einsum", "Gemm", "Gemv", "Ger", "MatMul", "environments"]


class _Product(Operation):
    factors = ("alpha", "beta")
    alpha = Property(default=1, desc="The factor of the product")
    beta = Property(default=0, desc="The factor of the old values")


class MatMul(_Product, kind="matmul"):
    """`_c = alpha * (_a @ _b) + beta * _c`, for vectors, matrices and stacks of them."""

    required, outputs = ("_a", "_b"), ("_c",)

    def __init__(self, name: str, location: Any = None, alpha: Any = 1, beta: Any = 0) -> None:
        super().__init__(name, location=location)
        self.alpha, self.beta = alpha, beta

    def compute(self, given: Operands) -> Operand:
        a, b = _factors(given)
        return given.blend(self.alpha, a @ b, self.beta, "_cin" if "_cin" in given else "_c")


def _factors(given: Operands, transposed: Sequence[bool] = (False, False)) -> tuple[Operand, ...]:
    """`_a` and `_b` without their dimensions of size 1, unless the shapes only fit with some of those."""

    def readings(name: str, is_transposed: bool) -> list[Operand]:
        array = given.array(name)
        fewest = min(array.ndim, max(1 + is_transposed, sum(size != ONE for size in array.shape)))
        found = [squeezed(array, rank) for rank in range(fewest, array.ndim + 1)]
        return [one.mT for one in found] if is_transposed else found

    pairs = list(product(*map(readings, ("_a", "_b"), transposed)))
    return next((pair for pair in pairs if _fits(pair[0].shape, pair[1].shape, len(given.output.wide_axes))), pairs[0])


def _fits(a: Sequence[Poly], b: Sequence[Poly], rank: int) -> bool:
    """Whether the product may be defined, and has so many dimensions that are longer than 1."""
    stacks = {back for shape in (a, b) for back, size in enumerate(reversed(shape[:-2])) if size != ONE}
    sides = [size for size in (*a[-2:-1], *b[1:][-1:]) if size != ONE]
    return (a[-1] == ONE) == (b[-2:][0] == ONE) and len(stacks) + len(sides) == rank


class _MatrixProduct(_Product):
    required, outputs = ("_a", "_b"), ("_c",)
    transA = Property(dtype=bool, desc="Whether to transpose `_a`")
    transB = Property(dtype=bool, desc="Whether to transpose `_b`")
    accumulator_type = TypeClassProperty(allow_none=True, desc="The type to sum in")
    algorithm = Property(dtype=str, allow_none=True, desc="A hint for a GPU's BLAS")
    compute_type = Property(dtype=str, allow_none=True, desc="A hint for a GPU's BLAS")

    def multiplied(self, given: Operands, a: Operand, b: Operand) -> Operand:
        a, b = (one.to(self.accumulator_type.dtype) if self.accumulator_type else one for one in (a, b))
        return given.blend(self.alpha, a @ b, self.beta, "_cin" if "_cin" in given else "_c")


class Gemm(_MatrixProduct, kind="gemm"):
    """`_c = alpha * (_a @ _b) + beta * _cin`, for matrices. `_cin` is broadcast; without it, `_c` itself is read."""

    cin = Property(dtype=bool, default=True, desc="Whether the old values have a connector")

    def __init__(
        self,
        name: str,
        location: Any = None,
        transA: bool = False,
        transB: bool = False,
        alpha: Any = 1,
        beta: Any = 0,
        cin: bool = True,
    ) -> None:
        super().__init__(name, inputs=[*self.required, *["_cin"] * (cin and is_nonzero(beta))], location=location)
        self.transA, self.transB, self.alpha, self.beta, self.cin = bool(transA), bool(transB), alpha, beta, cin

    def compute(self, given: Operands) -> Operand:
        a, b = given.array("_a", 2), given.array("_b", 2)
        return self.multiplied(given, a.T if self.transA else a, b.T if self.transB else b)


class BatchedMatMul(_MatrixProduct, kind="batched_matmul"):
    """`_c = alpha * (_a @ _b) + beta * _c`, for stacks of matrices."""

    def __init__(self, name: str, location: Any = None) -> None:
        super().__init__(name, location=location)

    def compute(self, given: Operands) -> Operand:
        return self.multiplied(given, *_factors(given, (self.transA, self.transB)))


class Gemv(_Product, kind="gemv"):
    """`_y = alpha * (_A @ _x) + beta * _y`."""

    required, outputs = ("_A", "_x"), ("_y",)
    transA = Property(dtype=bool, desc="Whether to transpose `_A`")
    n = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the sizes")
    m = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the sizes")

    def __init__(self, name: str, location: Any = None, transA: bool = False, alpha: Any = 1, beta: Any = 0) -> None:
        super().__init__(name, inputs=[*self.required, *["_y"] * is_nonzero(beta)], location=location)
        self.transA, self.alpha, self.beta = bool(transA), alpha, beta

    def compute(self, given: Operands) -> Operand:
        a = given.array("_A", 2)
        return given.blend(self.alpha, (a.T if self.transA else a) @ given.array("_x", 1), self.beta, "_y")


class Dot(Operation, kind="dot"):
    """`_result = _x @ _y`, for vectors. Neither is conjugated."""

    required, outputs, factors = ("_x", "_y"), ("_result",), ("n",)
    n = SymbolicProperty(allow_none=True, desc="How many elements count, if not all")
    accumulator_type = TypeClassProperty(allow_none=True, desc="The type to sum in")

    def __init__(self, name: str, n: Any = None, accumulator_type: Any = None, **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self.n, self.accumulator_type = n, accumulator_type

    def compute(self, given: Operands) -> Operand:
        dtype = self.accumulator_type.dtype if self.accumulator_type else given.dtype
        x, y = (self._first(given, given.array(name, 1)).to(dtype) for name in self.required)
        return x @ y

    def _first(self, given: Operands, vector: Operand) -> Operand:
        if self.n is None:
            return vector
        b, length = given.builder, vector.shape[0]
        count = as_integer(b, given.value(self.n).value, "n")
        for margin in (count, length - count):
            b.require_non_negative(margin, ValueError, "n is ", count, ", but a vector has ", length, " elements")
        return traced(b, vector.array.remapped((count,), lambda at: at))


class Axpy(Operation, kind="axpy"):
    """`_res = a * _x + _y`, for vectors. Unless it is given, `a` is the symbol of that name."""

    required, outputs, factors = ("_x", "_y"), ("_res",), ("a",)
    a = Property(default=1, desc="The factor of `_x`")
    n = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the size")

    def __init__(self, name: str, a: Any = None, n: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)
        self.a, self.n = symbol("a") if a is None else a, n

    def compute(self, given: Operands) -> Operand:
        return given.blend(self.a, given.array("_x", 1), 1, "_y")


class Ger(Operation, kind="ger"):
    """`_res = alpha * outer(_x, _y) + _A`."""

    required, outputs, factors = ("_A", "_x", "_y"), ("_res",), ("alpha",)
    alpha = Property(default=1, desc="The factor of the product")
    n = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the sizes")
    m = SymbolicProperty(allow_none=True, desc="A hint: the memlets give the sizes")
    n_tile_size = SymbolicProperty(default=1, desc="A hint for FPGAs")
    m_tile_size = SymbolicProperty(default=1, desc="A hint for FPGAs")

    def __init__(self, name: str, n: Any = None, m: Any = None, alpha: Any = 1, location: Any = None) -> None:
        super().__init__(name, location=location)
        self.n, self.m, self.alpha = n, m, alpha

    def compute(self, given: Operands) -> Operand:
        return given.blend(self.alpha, np.outer(given.array("_x", 1), given.array("_y", 1)), 1, "_A")


class Einsum(_Product, kind="einsum"):
    """`alpha * einsum(einsum_str, ...) + beta * output`. The operands are its inputs, sorted by their names."""

    einsum_str = Property(dtype=str, desc="The subscripts, as NumPy takes them")

    def adapt(self, before: Any, after: Any, is_input: bool) -> bool:
        return "." not in self.einsum_str and super().adapt(before, after, is_input)

    def caption(self) -> list[str]:
        return [self.label, self.einsum_str]

    def compute(self, given: Operands) -> Operand:
        terms, names = self.einsum_str.replace(" ", "").partition("->")[0].split(","), sorted(given.site.inputs)
        if len(terms) != len(names):
            raise CodeError(f"the subscripts {self.einsum_str!r} are for {len(terms)} inputs, not for {len(names)}")
        sizes: dict[str, Poly] = {}
        operands = []
        for term, name in zip(terms, names, strict=True):
            operand = given.array(name, None if "." in term else len(term))
            if "." not in term:  # sizes that are spelled differently are equal, and not broadcast
                for letter, size in zip(term, operand.shape, strict=True):
                    message = f"the axes {letter!r} have the lengths ", sizes.setdefault(letter, size), " and ", size
                    given.builder.require_same(sizes[letter], size, *message)
                operand = traced(given.builder, operand.array.remapped([sizes[one] for one in term], lambda at: at))
            operands.append(operand)
        return given.blend(self.alpha, np.einsum(self.einsum_str, *operands), self.beta)


_MODULES = "axpy batched_matmul dot einsum gemm gemv ger matmul"
lazy.submodules(__name__, " ".join(["nodes", _MODULES, *(f"nodes.{name}" for name in _MODULES.split())]))
library.register_library(__name__, "blas")


def _callable_in_programs(name: str, node: type[Operation], function: Any) -> ModuleType:
    """In DaCe, `blas.gemm` is both the module that holds `Gemm` and a function that programs call."""
    module = ModuleType(f"{__name__}.{name}")
    setattr(module, node.__name__, node)
    entry(module, node)(function)
    return module


axpy = _callable_in_programs("axpy", Axpy, blas_calls.axpy)
bmm = _callable_in_programs("bmm", BatchedMatMul, blas_calls.gemm)
dot = _callable_in_programs("dot", Dot, blas_calls.dot)
gemm = _callable_in_programs("gemm", Gemm, blas_calls.gemm)
gemv = _callable_in_programs("gemv", Gemv, blas_calls.gemv)
ger = _callable_in_programs("ger", Ger, blas_calls.ger)
