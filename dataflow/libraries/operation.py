"""Library nodes that are written in NumPy. They are compiled by the jit's own definitions of its functions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import sympy

import dataflow.numpy_frontend.library  # noqa: F401 - enters NumPy's functions in the table
from codegen.expr import DType, Expr
from dataflow.compiler.algebra import ONE, ZERO, Poly, symbols_among
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import relocated
from dataflow.compiler.ir.traversal import bound_in, walk
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.typed import CodeError
from dataflow.libraries.built_in import BuiltIn
from dataflow.nodes import LibraryNode
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, copied, view_axes
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.core.builder import Builder, shown
from dataflow.numpy_frontend.core.decisions import Decisions
from dataflow.numpy_frontend.library.entries import Operand
from dataflow.numpy_frontend.library.tracing import traced
from dataflow.numpy_frontend.operations.elementwise import assign
from dataflow.sdfg.to_ir.ports import Port
from dataflow.sdfg.to_ir.site import Site
from dataflow.sdfg.transition import expression, python_text
from dataflow.storage import declared
from dataflow.storage.fields import Fields
from dataflow.subsets import wide_axes

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class Operation(BuiltIn):
    """Subclasses give `compute`, which returns what the output is to hold."""

    required: ClassVar[Sequence[str]] = ()
    """Its inputs."""
    outputs: ClassVar[Sequence[str]] = ()
    """Empty if it has one, of any name."""
    factors: ClassVar[Sequence[str]] = ()
    """The properties that hold a number, or an expression of symbols."""

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        own = {"inputs": self.required, "outputs": self.outputs}
        super().__init__(name, *args, **(kwargs if args else own | kwargs))

    def compute(self, given: Operands) -> Operand:
        raise NotImplementedError

    @property
    def free_symbols(self) -> set[str]:
        values = (getattr(self, name) for name in self.factors)
        with suppress(ExpressionError):  # which is for validation to report
            texts = (python_text(value) for value in values if value is not None and _number(value) is None)
            return set().union(*(names_read(expression(text)) for text in texts))
        return set()

    def caption(self) -> list[str]:
        return [self.label, type(self).__name__] if self.label != type(self).__name__ else [self.label]

    def validate(self, sdfg: SDFG, state: SDFGState) -> None:
        ins, outs = state.data_edges(self)
        if len(outs) != max(1, len(self.outputs)) or not {edge.src_conn for edge in outs} >= {*self.outputs}:
            raise CodeError(f"it needs one edge with a memlet out of {', '.join(self.outputs) or 'its output'}")
        names = [edge.dst_conn for edge in ins]
        for name in (*self.required, *names):
            if names.count(name) != 1:
                raise CodeError(f"it needs one edge with a memlet at the connector {name!r}, not {names.count(name)}")

    def adapt(self, before: Box, after: Box, is_input: bool) -> bool:
        only_adds = len(wide_axes(before)) == len(before) == len(wide_axes(after))
        return not is_input or (only_adds and "_cin" not in self.in_connectors)  # which is broadcast

    def emit(self, site: Site) -> None:
        given = Operands(site)
        try:
            given.store(traced(given.builder, self.compute(given)).array, given.output)
        except (ValueError, TypeError, IndexError) as error:  # how NumPy's functions refuse their arguments
            raise CodeError(str(error)) from None

    def properties(self) -> dict[str, Any]:
        return declared.record_of(self)

    @classmethod
    def from_properties(cls, label: str, fields: Fields) -> LibraryNode:
        return declared.node_from(cls, label, fields)


def _number(value: Any) -> Any:
    """A factor as a Python number, which takes the type of the arrays. None if it is an expression."""
    if isinstance(value, sympy.Basic):
        return declared.plain_number(value) if value.is_number else None
    return value.item() if isinstance(value, np.generic) else value if isinstance(value, Number) else None


def is_nonzero(factor: Any) -> bool:
    return bool(_number(factor) != 0)


class _SiteBuilder(Builder):
    """Writes into the block of a graph's emitter, and blames the node for what fails."""

    def __init__(self, emitter: Emitter) -> None:
        super().__init__(Assumptions(), Decisions())
        vars(self).update({name: vars(emitter)[name] for name in vars(Emitter())})
        self.outer = emitter

    def fresh(self, wish: str) -> str:
        self.born[name := self.outer.fresh(wish)] = next(self.clock)
        return name

    def require_same(self, left: Poly, right: Poly, *message: str | Poly, error: type[Exception] = ValueError) -> None:
        if (left - right).value:
            raise CodeError("".join(map(str, message)))
        super().require_same(left, right, *message, error=error)

    def require(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        super().require(condition, exception, f"{self.origin.what}: ", *message)


class Operands:
    """The memlets of a node, as arrays that NumPy's functions take."""

    def __init__(self, site: Site, result: str | None = None) -> None:
        self.site, self.builder = site, _SiteBuilder(site.emitter)
        self.output = site.outputs[result or next(iter(site.outputs))]
        self._start = len(self.builder.block)
        self._memories: dict[str, Memory] = {}
        self.dtype: DType = np.result_type(*(port.container.dtype for port in (*site.inputs.values(), self.output)))
        """What to compute in."""

    def __contains__(self, connector: str) -> bool:
        return connector in self.site.inputs

    def _view(self, port: Port) -> View:
        container, b = port.container, self.builder
        if container.kind == "stream":
            raise CodeError(f"the stream {port.origin.spelling} cannot be an operand. Drain it into an array first.")
        if container.name not in self._memories:
            rows = tuple(range(len(container.shape)))
            is_by_columns = len(rows) > 1 and container.strides[0] == 1 != container.strides[-1]
            self._memories[container.name] = Memory(b, container, rows[::-1] if is_by_columns else rows)
        index = tuple(
            span.at(at) if span.size != 1 else span.first
            for span, at in zip(port.box, view_axes(len(port.box)), strict=True)
        )
        return View(self._memories[container.name], tuple(port.sizes), index)

    def raw(self, connector: str, rank: int | None = None) -> Operand:
        """An input in its own type. Dimensions of size 1 are dropped, the first ones first, down to `rank`."""
        array = traced(self.builder, self._view(self.site.inputs[connector]))
        return array if rank is None else squeezed(array, rank)

    def array(self, connector: str, rank: int | None = None) -> Operand:
        """An input in the working type, with just so many dimensions."""
        array = self.raw(connector, rank)
        if rank is not None and array.ndim != rank:
            spelling = self.site.inputs[connector].origin.spelling
            raise CodeError(f"{connector!r} needs {rank} dimensions, but {spelling} has {array.ndim}")
        return array.to(self.dtype)

    def value(self, factor: Any) -> Any:
        number = _number(factor)
        return traced(self.builder, self.site.value(python_text(factor)) if number is None else number)

    def scaled(self, factor: Any, array: Operand) -> Operand:
        return array if _number(factor) == 1 else self.value(factor) * array

    def blend(self, alpha: Any, new: Operand, beta: Any, connector: str = "") -> Operand:
        """`alpha * new + beta * old`. The old values come from that input, or else from the output itself.

        As in BLAS, they count for nothing if `beta` is 0, even where they are NaN.
        """
        new = self.scaled(alpha, new)
        if not is_nonzero(beta):
            return new
        port = self.site.inputs.get(connector, self.output)
        if port is self.output and port.wcr is not None:
            raise CodeError("its beta already combines the old values, so its output cannot have a wcr. Remove one.")
        old = traced(self.builder, self._view(port))
        is_alike = len(port.wide_axes) == sum(size != ONE for size in new.shape)
        old = self.like(squeezed(old, 0), new, port) if is_alike else squeezed(old, new.ndim)
        term = self.scaled(beta, old)
        return new + (term if _number(beta) is not None else np.where(self.value(beta) != 0, term, 0))

    def like(self, array: Operand, model: Operand, port: Port) -> Operand:
        """An array that has no dimension of size 1, in the shape of another. Checks that the sizes agree."""
        wide = [axis for axis, size in enumerate(model.shape) if size != ONE]
        message = f"{port.origin.spelling} has the shape ", *shown(array.shape), ", but must have ", *shown(model.shape)
        if len(wide) != array.ndim:
            raise CodeError("".join(map(str, message)))
        for axis, size in zip(wide, array.shape, strict=True):
            self.builder.require_same(size, model.shape[axis], *message)
        return traced(self.builder, array.array.remapped(model.shape, lambda at: [at[axis] for axis in wide]))

    def store(self, result: Array, port: Port) -> None:
        b = self.builder
        if result.dtype.kind == "c" and port.container.dtype.kind != "c":
            raise CodeError(f"its result is complex, and cannot be stored in {port.origin.spelling}")
        if calls := any(isinstance(statement, ir.Call) for statement in walk(tuple(b.block[self._start :]))):
            with b.nested() as checks:  # a routine checks no bounds
                for one in self.site.inputs.values():
                    one.operand(b, writes=False)
            b.block[self._start : self._start] = checks
        work = tuple(b.block[self._start :])
        target = self.like(squeezed(traced(b, self._view(port)), 0), traced(b, result), port).array
        aliases = {name for name in self._memories if b.root_of(name) == b.root_of(port.container.name)}
        is_read = any(one.container.name in aliases for one in self.site.inputs.values())
        is_whole = port.box == port.container.box and port.container.name not in b.roots
        is_free = len(self.site.outputs) == 1 and not (port.wcr or is_read) and (is_whole or not calls)
        if is_free and self._made_in_place(result, target, work):
            return
        if len(aliases) > 1 or (port.wcr and is_read):
            result = copied(b, result)
        if port.wcr is None:
            assign(b, target, result)
            return
        with b.each(result.shape) as index:
            port.write(b, target.element(index), result.at(index))

    def _made_in_place(self, result: Array, target: View, work: ir.Block) -> bool:
        """Destination passing: if the result is a temporary that the work fills, has that fill the target instead."""
        b, name = self.builder, target.memory.container.name
        if not isinstance(result, View) or not result.is_whole or result.dtype != target.dtype:
            return False
        temporary = result.memory.container
        rest = tuple(s for s in work if not (isinstance(s, ir.Allocate) and s.container is temporary and not s.zeroed))
        if len(rest) == len(work) or symbols_among(*result.shape) & bound_in(work):
            return False
        checks = b.block[self._start + len(work) :]
        b.block[self._start :] = *checks, *relocated(rest, temporary.name, name, target.placed)
        return True


def squeezed(operand: Operand, rank: int) -> Operand:
    """Without dimensions of size 1, the first ones first, until `rank` are left."""
    dropped = [axis for axis, size in enumerate(operand.shape) if size == ONE][: max(0, operand.ndim - rank)]
    kept = [axis for axis in range(operand.ndim) if axis not in dropped]

    def place(at: Sequence[Poly]) -> list[Poly]:
        return [at[kept.index(axis)] if axis in kept else ZERO for axis in range(operand.ndim)]

    return traced(operand.builder, operand.array.remapped([operand.shape[axis] for axis in kept], place))
