"""Operations in index notation, compiled for the formats and types that they are called with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from codegen.expr import INT64
from dataflow.compiler.algebra import symbols_among
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.errors import MissingArgumentError
from dataflow.runtime.build import compiled
from dataflow.runtime.index import spelled
from dataflow.sparse.arguments import accepted, glance
from dataflow.sparse.notation.emission import emit_operation
from dataflow.sparse.notation.operands import Dense, Result, Stored
from dataflow.sparse.notation.problem import Problem
from dataflow.sparse.notation.syntax import Notation, parse
from dataflow.sparse.planning import Options, Plan, planned
from dataflow.sparse.tensors.formats import Kind, Levels, checked_shape, format_of
from dataflow.sparse.tensors.making import from_dense, is_scipy
from dataflow.sparse.tensors.results import as_tensor, assembled
from dataflow.sparse.tensors.tensor import Tensor, arrays_in
from dataflow.targets import target_named

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_MOST_REMEMBERED = 256


def generic(
    notation: str,
    order: Iterable[str] | None = None,
    *,
    ranges: Mapping[str, int] | None = None,
    levels: Levels = None,
    axes: Sequence[int] | None = None,
    shape: int | Sequence[int] | None = None,
    target: str = "cpu",
) -> Operation:
    """An operation such as `"out[p] += x[p + r] * f[r]"`, to be called with its operands by name.

    `order` lists the indices, outermost loop first. `ranges` has the length of each index that no shape tells. If a
    call leaves the output out, the result is returned; `levels`, `axes` and `shape` then describe it.
    """
    if not isinstance(notation, str):
        raise TypeError(f"the notation must be text such as 'out[i] += a[i, j] * x[j]', not {type(notation).__name__}")
    parsed = parse(notation)
    format_of(len(parsed.target.index), levels, axes, INT64)
    options = Options(
        None if order is None else parsed.checked_order(order), parsed.checked_ranges(ranges),
        levels, axes, None if shape is None else checked_shape(shape), target_named(target),
    )  # fmt: skip
    return Operation(parsed, options)


class Operation:
    """What `generic` returns. It compiles once for each mix of formats and types, and may be called from any thread."""

    def __init__(self, notation: Notation, options: Options) -> None:
        self._notation, self._options = notation, options
        self._names = tuple(dict.fromkeys((*notation.inputs, notation.target.operand)))
        self._calls: dict[Hashable, _Call] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    def __call__(self, /, **operands: Any) -> Any:
        """Updates the output if it is passed, and otherwise returns the result."""
        glances = tuple(map(glance, operands.values()))
        if (call := self._calls.get(key := (*operands, *glances))) is not None:
            return call(operands)
        if (name := self._unordered_operand(operands)) is not None:
            operands[name] = as_tensor(name, matrix := operands[name], numbered=True)
            return (self if operands[name].ndim == matrix.ndim else self._over_entries[name])(**operands)
        values, kinds = self._accepted(operands)
        call = self._calls.get(exact := tuple(kinds.items())) or self._prepared(kinds)
        if new := {one: call for one in (exact, *[key] * (None not in glances)) if one not in self._calls}:
            self._calls = dict(list(self._calls.items())[-_MOST_REMEMBERED:]) | new
        return call(values)

    def to_sdfg(self, /, **operands: Any) -> SDFG:
        """The graph for operands of these formats and types. It is called as the operation is."""
        from dataflow.sparse.graph.building import graph_of  # graphs need sympy, which calls do without

        with deep_recursion():
            plan = planned(self._notation, self._accepted(operands)[1], self._options, for_graph=True)
            return graph_of(plan.problem, self._options.ranges)

    def _unordered_operand(self, operands: Mapping[str, Any]) -> str | None:
        """The only sparse operand, if it is SciPy's and the order of its entries can make no difference."""
        sparse = [name for name, value in operands.items() if isinstance(value, Tensor) or is_scipy(value)]
        if len(sparse) != 1 or sparse[0] not in self._over_entries or isinstance(value := operands[sparse[0]], Tensor):
            return None
        ranks = {len(read.index) for read in self._notation.reads.values() if read.operand == sparse[0]}
        return sparse[0] if ranks == {value.ndim} else None

    @cached_property
    def _over_entries(self) -> dict[str, Operation]:
        notation = self._notation
        names = [name for name in notation.inputs if notation.is_linear_in(name) and self._options.order is None]
        return {name: Operation(notation.over_entries_of(name), self._options) for name in names}

    def _accepted(self, operands: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Kind]]:
        values, kinds, output = {}, {}, self._notation.target.operand
        for name in self._names:
            if (value := operands.get(name)) is not None:
                values[name], kinds[name] = accepted(name, value, name == output)
        if len(values) < len(operands) or len(values) < len(self._names):
            takes = f"It takes: {', '.join(self._names)}."
            if unknown := [name for name in operands if name not in self._names]:
                raise MissingArgumentError(f"{self._notation.text!r} has no operand {unknown[0]!r}. {takes}")
            if missing := [name for name in self._notation.inputs if name not in values]:
                raise MissingArgumentError(f"{self._notation.text!r} is missing the operand {missing[0]!r}. {takes}")
        return values, kinds

    def _prepared(self, kinds: Mapping[str, Kind]) -> _Call:
        with deep_recursion():
            plan = planned(self._notation, kinds, self._options)
            program, positional = _program(plan)
            if (function := self._functions.get(key := spelled(program))) is None:
                function = self._functions[key] = compiled(program, positional, target=self._options.target)
        return _Call(plan, function, self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._notation.text, self._options)  # the tree of a long sum is too deep to pickle

    def __repr__(self) -> str:
        order = "" if self._options.order is None else f", order={self._options.order}"
        return f"generic({self._notation.text!r}{order})"


def _unpickled(text: str, options: Options) -> Operation:
    return Operation(parse(text), options)


def _containers(problem: Problem) -> list[ir.Container]:
    found: list[ir.Container] = []
    for operand in (*problem.inputs.values(), problem.output):
        if not isinstance(operand, Result):
            found += [operand.container] if isinstance(operand, Dense) else operand.arrays.values()
    return found


def _program(plan: Plan) -> tuple[ir.Program, list[str]]:
    """The program, and the names of what a call passes to it, in order."""
    problem, emitter, containers = plan.problem, Emitter(), _containers(plan.problem)
    symbols = sorted(symbols_among(*(size for container in containers for size in container.shape)) | plan.sizes.keys())
    for name in (*symbols, *(container.name for container in containers)):
        emitter.fresh(name)
    emitter.containers.update((container.name, container) for container in containers)
    with emitter.nested(origin := ir.Origin(repr(problem.notation.text))) as block:
        try:
            emit_operation(emitter, problem)
        except CodeError as error:
            raise problem.notation.error(str(error)) from None
    body = (ir.Region("sparse", tuple(block), origin),)
    program = ir.Program("generic", tuple(containers), tuple((name, INT64) for name in symbols), body)
    return program, [*plan.sizes, *(container.name for container in containers[: -1 if problem.starts_empty else None])]


class _Call:
    """Passes operands of one mix of kinds to the compiled function, and builds the result."""

    def __init__(self, plan: Plan, function: Callable[..., Any], options: Options) -> None:
        problem, self.function, self.options = plan.problem, function, options
        self.sizes: list[Any] = list(plan.sizes.values())
        self.inputs = [
            (plan.sources[name], operand.format if isinstance(operand, Stored) else None)
            for name, operand in problem.inputs.items()
        ]
        self.output, self.shape = problem.output, tuple(size.evaluate(plan.sizes) for size in problem.output.shape)
        if isinstance(problem.output, Dense) and not problem.starts_empty:
            self.inputs.append((problem.notation.target.operand, None))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        arguments = self.sizes.copy()
        for name, format in self.inputs:
            if format is None:
                arguments.append(values[name])
            else:
                arguments += arrays_in(values[name], format)
        if (returned := self.function(*arguments)) is None:
            return None
        if isinstance(self.output, Result):
            return assembled(returned, self.output.format)
        if self.options.levels is not None:
            return from_dense(returned.reshape(self.shape), self.options.levels, self.options.axes)
        return returned if self.shape else returned[0]
