"""From the kinds of a call's operands to the problem that is compiled for them. Its sizes are symbols."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from codegen.expr import INT64, DType
from dataflow.compiler.algebra import ONE, ZERO, Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Nature
from dataflow.errors import ArgumentError
from dataflow.runtime.target import Target
from dataflow.sparse.arguments import element_type
from dataflow.sparse.notation import operands, ranges
from dataflow.sparse.notation.operands import Dense, Operand, Result
from dataflow.sparse.notation.patterns import EVERYWHERE
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.ranges import Shape
from dataflow.sparse.notation.schedule import better_axes, level_indices, output_axes
from dataflow.sparse.notation.syntax import Notation
from dataflow.sparse.tensors.formats import LONGEST_SPARSE_AXIS, Format, Kind, Levels, format_of, index_type

RETURNED = "__return"
_SHORT = 16
_LARGE = 1 << 16
"""From so many elements on, an operation is compiled for the very length of each short index, such as a filter's."""
_ALWAYS_AFFORDABLE = 1 << 16
"""Positions of a dense level, or elements of a workspace. Beyond that they must be in proportion to the operands."""


class Options(NamedTuple):
    order: tuple[str, ...] | None
    ranges: Mapping[str, int]
    levels: Levels
    axes: Sequence[int] | None
    shape: tuple[int, ...] | None
    target: Target


@dataclass(frozen=True)
class Plan:
    problem: Problem
    sources: Mapping[str, str]
    """The caller's operand behind each input. One that is read in two orders is two inputs."""
    sizes: Mapping[str, int]
    """The symbols of the shapes, with their values in this call."""


def planned(notation: Notation, kinds: Mapping[str, Kind], options: Options, for_graph: bool = False) -> Plan:
    planner = _Planner(notation, kinds, options)
    problem = planner.problem(notation, {name: planner.input(name, name) for name in notation.inputs})
    reads, inputs, sources = {}, dict[str, Operand](), {}
    aliases: dict[tuple[str, Format | None], str] = {}
    for key, read in notation.reads.items():
        name, format = read.operand, planner.suited_format(problem, key)
        if not for_graph and (name, format) not in aliases:
            is_taken = name in inputs or name in (notation.target.operand, RETURNED)
            aliases[name, format] = f"{name}.again{len(aliases)}" if is_taken else name
        alias = aliases.get((name, format), name)
        reads[key], sources[alias] = replace(read, operand=alias), name
        inputs[alias] = inputs.get(alias) or planner.input(name, alias, format)
    return Plan(planner.problem(replace(notation, reads=reads), inputs), sources, planner.sizes)


def _require(margin: Poly, message: tuple[str | Poly, ...]) -> None:
    if margin.offset < 0:
        raise ArgumentError(f"the shapes do not fit: {''.join(map(str, message))}")


class _Planner:
    def __init__(self, notation: Notation, kinds: Mapping[str, Kind], options: Options) -> None:
        self.notation, self.kinds, self.options = notation, kinds, options
        self.entries = sum(kind.entries for kind in kinds.values())
        self.is_large = any((kind.entries or math.prod(kind.shape)) >= _LARGE for kind in kinds.values())
        self.sizes: dict[str, int] = {}
        self.taken = {*kinds, *notation.variables}
        given = {name: tuple(map(as_poly, shape)) for name, shape in self._given_shapes().items()}
        ranges.extents_of(notation, given, options.ranges, _require)
        self.shapes = self._symbolic(given)
        self.extents = ranges.extents_of(notation, self.shapes, options.ranges, lambda margin, message: None)

    def _given_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes, target = {name: kind.shape for name, kind in self.kinds.items()}, self.notation.target
        if self.options.shape is not None:
            shapes.setdefault(target.operand, self.options.shape)
        for access in (target, *self.notation.reads.values()):
            shape = shapes.get(access.operand)
            is_array = access.operand in self.kinds and not self.kinds[access.operand].format
            if is_array and shape == (1,) and not access.index:
                shapes[access.operand] = ()
            elif shape is not None and len(shape) != len(access.index):
                raise ArgumentError(
                    f"the operand {access.operand!r} has the shape {shape}, so it needs {len(shape)} indices, "
                    f"but {access} gives it {len(access.index)}"
                )
        return shapes

    def _symbolic(self, given: Mapping[str, Shape]) -> dict[str, Shape]:
        """Axes that one index runs along share a symbol, so that the code knows them to be equally long."""
        of_index: dict[Poly, Poly] = {}
        found: dict[tuple[str, int], Poly] = {}
        for use in ranges.defining_uses(self.notation, given, self.options.ranges):
            if use.at not in of_index:
                is_fixed = use.access.operand not in self.kinds or (self.is_large and 0 < use.size.offset <= _SHORT)
                of_index[use.at] = use.size if is_fixed else self.symbol(str(use.at).upper(), use.size)
            found[use.access.operand, use.axis] = of_index[use.at]
        return {
            name: tuple(
                size if name not in self.kinds else found.get((name, axis)) or self.symbol(f"{name}_size{axis}", size)
                for axis, size in enumerate(shape)
            )
            for name, shape in given.items()
        }

    def symbol(self, name: str, size: Poly) -> Poly:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        self.sizes[name] = int(size.offset)
        return var(name)

    def input(self, name: str, alias: str, format: Format | None = None) -> Operand:
        kind, shape = self.kinds[name], self.shapes[name]
        if kind.format is None:
            return _dense(alias, element_type(name, kind), shape, Nature.WEAK if kind.is_weak else Nature.STRONG)
        entries = f"{alias}_nnz"
        while entries in self.taken:
            entries += "_"
        return operands.stored(alias, format or kind.format, shape, kind.dtype, var(entries))

    def suited_format(self, problem: Problem, key: str) -> Format | None:
        read = self.notation.reads[key]
        kind = self.kinds[read.operand]
        if kind.format is None or (axes := better_axes(self.notation, problem.schedule, read, kind.format)) is None:
            return kind.format
        first = "dense" if self.affords(kind.shape[axes[0]]) else "compressed"
        return Format((first, *["compressed"] * (len(axes) - 1)), axes, kind.format.index_dtype)

    def affords(self, length: int) -> bool:
        return length <= min(max(_ALWAYS_AFFORDABLE, 4 * self.entries), 2**30)

    def problem(self, notation: Notation, inputs: Mapping[str, Operand]) -> Problem:
        name, options = notation.target.operand, self.options
        shape = self.shapes[name] if name in self.shapes else ranges.output_shape(notation, self.extents)
        problem = Problem(notation, inputs, _dense(name, INT64, shape), self.extents, options.order)
        is_fine = options.target.machine.is_fine_grained
        problem = replace(problem, is_large=self.is_large and not is_fine, fine_parts=is_fine)
        if name in self.kinds:
            return replace(problem, output=_dense(name, element_type(name, self.kinds[name]), shape))
        dtype = problem.body.dtype
        if dtype.kind == "b" and notation.reduction == "add" and notation.reduced:
            dtype = INT64  # truth values are counted, as by `np.sum`
        lengths = [size.evaluate(self.sizes) for size in shape]
        if max(lengths, default=0) > LONGEST_SPARSE_AXIS:
            raise ArgumentError(
                f"the result of {notation.text!r} would have the shape {tuple(lengths)}, but an axis has at most 2**62 "
                "elements. Use smaller strides, offsets or ranges."
            )
        is_wide = any(format.index_dtype == INT64 for format in problem.formats.values())
        index_dtype = index_type(max([0, *lengths]), INT64 if is_wide else None)
        format = format_of(len(shape), options.levels or "csf", options.axes, index_dtype)
        sparse = replace(problem, output=Result(format, shape, dtype))
        axes, _ = output_axes(notation, sparse.schedule)
        if options.levels is None:
            format = format._replace(axes=axes) if options.axes is None else format
            format = format._replace(levels=tuple(_natural_level(sparse, axis) for axis in format.axes))
        if format.is_dense:
            return replace(problem, output=_dense(RETURNED, dtype, shape), starts_empty=True)
        if options.target.has_own_memory:
            raise ArgumentError(
                f"a sparse result cannot be made on the target {options.target.name!r}. "
                f"Pass an array as {name!r}, or give levels='dense'."
            )
        return replace(sparse, output=Result(format, shape, dtype), workspace=self.affords(lengths[axes[-1]]))


def _dense(name: str, dtype: DType, shape: Shape, nature: Nature = Nature.STRONG) -> Dense:
    sizes = shape or (ONE,)
    container = ir.Container(name, dtype, sizes, ir.row_major(sizes), "array" if shape else "scalar")
    return Dense(container, shape, (ZERO,) * len(sizes), nature)


def _natural_level(problem: Problem, axis: int) -> str:
    """An axis of the result is compressed if its index runs along a level that is."""
    names = problem.notation.target.index[axis].symbols
    for key in problem.body.sparse_reads if problem.pattern != EVERYWHERE else ():
        read = problem.notation.reads[key]
        format = problem.formats[read.operand]
        for kind, index in zip(format.levels, level_indices(read, format), strict=True):
            if kind != "dense" and not names.isdisjoint(index.symbols):
                return "compressed"
    return "dense"
