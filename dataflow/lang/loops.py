"""A kernel's `for` loops. The outermost become maps."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import INT64, DType
from dataflow.compiler.algebra import ZERO, Poly, Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.control_flow import Iteration, range_of
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import ScheduleType
from dataflow.lang.dtypes import I32, holds, margins
from dataflow.lang.fields.scalar_fields import Field
from dataflow.lang.fields.tree import SNode
from dataflow.lang.iteration import grouped, ndrange
from dataflow.lang.matrix import Matrix
from dataflow.lang.places import Array
from dataflow.lang.randomness import Streams
from dataflow.lang.scalars import Scalar, Value, as_truth, converted, described, expression
from dataflow.lang.values import Values

Visit = Callable[[Sequence[Poly]], None]
_CONSTANT = (int, float, np.integer, np.floating)


def _leaves_early(statements: Sequence[ast.stmt], in_inner_loop: bool = False) -> type[ast.stmt] | None:
    """The kind of statement, if any, that ends a loop with this body."""
    for statement in statements:
        if isinstance(statement, ast.Return) or (isinstance(statement, ast.Break) and not in_inner_loop):
            return type(statement)
        if isinstance(statement, ast.If | ast.For | ast.While):
            nested = in_inner_loop or not isinstance(statement, ast.If)
            if found := _leaves_early(statement.body, nested) or _leaves_early(statement.orelse, in_inner_loop):
                return found
    return None


class Loops(Values):
    def __init__(self) -> None:
        super().__init__()
        self.streams = Streams(self.emitter)
        self.in_order = False
        """Whether `loop_config` has asked for the next loop to run in order."""
        self.unrolled: list[list[ir.Block]] = []
        """The iterations of each loop that was unrolled."""

    @contextmanager
    def block(self) -> Iterator[None]:
        """Variables that are made inside end with it."""
        before = dict(self.scope.bindings)
        yield
        self.scope.bindings = before

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        if self.is_static(node.iter):
            self.unroll(node, self.evaluate(node.iter), iteration)
            return
        in_order, self.in_order = self.in_order, False
        over: Any
        if isinstance(call := node.iter, ast.Call) and self.is_range(call):
            over = [self.spread(call.args)]
        elif isinstance(over := self.evaluate(node.iter), list | tuple | enumerate | zip | Matrix):
            self.unroll(node, over, iteration)
            return
        together = isinstance(over, grouped)
        over = self.bounds_of(over.over if together else over)

        parallel = self.depth == 0 and not in_order and self.may_be_parallel(node)
        rank = len(over) if isinstance(over, list) else len(over.shape)
        wishes = self.counter_names(node.target, rank, together)
        dtype = self.counter_type(over)

        def visit(index: Sequence[Poly]) -> None:
            counters = [Value(converted(ir.Index(at), dtype)) for at in index]
            value: Any = Matrix.of(rank, 1, 1, counters) if together else counters
            value = counters[0] if isinstance(node.target, ast.Name) and not together else value
            with self.deeper(), self.block(), self.streams.stream(index) if parallel else self.block():
                iteration(partial(self.bind_item, node.target, self.declared(wishes[0] if wishes else "index", value)))
            self.scope.reachable = True

        if isinstance(over, list):
            self.range_loop(over, wishes, dtype, parallel, visit)
        else:
            schedule = ScheduleType.Default if parallel else ScheduleType.Sequential
            if _leaves_early(node.body):
                raise CodeError("a loop over a field cannot be left early. Loop over a range, or use continue.")
            self.accesses.loop(over, wishes, visit, schedule)

    def is_range(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Name) and not call.keywords and self.evaluate(call.func) is range

    def unroll(self, node: ast.For, over: Any, iteration: Iteration) -> None:
        iterations, block = [], self.emitter.block
        for item in self.items(over):
            if isinstance(over, ndrange) and len(item) == 1 and isinstance(node.target, ast.Name):
                (item,) = item
            if self.scope.reachable:
                start = len(block)
                with self.block():
                    iteration(partial(self.bind_item, node.target, item))
                iterations.append(tuple(block[start:]))
        self.unrolled.append(iterations)

    def bounds_of(self, over: Any) -> Any:
        """The arguments of a `range` for each axis; or a field or node, as it is."""
        if isinstance(over, ndrange):
            return over.bounds
        if isinstance(over, Array):
            return [(size,) for size in over.shape]
        if isinstance(over, range):
            return [(over.start, over.stop, over.step)]
        if not isinstance(over, list | Field | SNode):
            raise CodeError(f"cannot loop over {described(over)}. Use range, ti.ndrange, a field, or ti.static(...).")
        return over

    def may_be_parallel(self, node: ast.For) -> bool:
        leaving = _leaves_early(node.body)
        if leaving is not None and len(self.frames) == 1:
            raise CodeError(
                f"{leaving.__name__.lower()} cannot leave a kernel's outermost loop, which is parallel. "
                "Call ti.loop_config(serialize=True) before the loop."
            )
        return leaving is None

    def counter_names(self, target: ast.expr, rank: int, together: bool) -> list[str]:
        if together and isinstance(target, ast.Name):
            return [f"{target.id}{axis}" for axis in range(rank)]
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        if len(targets) != rank:
            raise CodeError(f"the loop has {rank} indices, but names {len(targets)}. Name each, or use ti.grouped.")
        return [one.id if isinstance(one, ast.Name) else "index" for one in targets]

    def counter_type(self, over: Any) -> DType:
        """32 bits, unless a bound has more."""
        if not isinstance(over, list):
            return INT64 if over.snode.layout.is_wide else I32
        bounds = [bound for axis in over for bound in axis]
        types = [expression(bound).dtype for bound in bounds if isinstance(bound, Scalar)]
        fits = all(holds(I32, int(bound)) for bound in bounds if isinstance(bound, _CONSTANT))
        return I32 if fits and all(dtype.kind == "f" or np.can_cast(dtype, I32) for dtype in types) else INT64

    def bound(self, given: Any, dtype: DType) -> Poly:
        """A loop's start, stop or step. It is checked to fit the counter's type, since it must not wrap."""
        if isinstance(given, _CONSTANT) and not holds(dtype, int(given)):
            raise OverflowError(f"the bound {given} of this loop does not fit in 64 bits")
        remedy = "Compute it as a ti.i64." if dtype == I32 else "Count from 0, and add the start in the loop."
        message = f"has a loop with a bound that does not fit in {dtype}. {remedy}"
        if isinstance(given, Scalar) and not np.can_cast((value := Value(given.read())).expr.dtype, dtype):
            end = Value(converted(2 ** (8 * dtype.itemsize - 1), value.expr.dtype))
            self.emitter.check(as_truth((abs(value) < end).expr), OverflowError, message)
        index = self.as_subscript(converted(given, dtype))
        if dtype == I32 and not index.is_constant:
            self.emitter.check(non_negative(*margins(index, I32)), OverflowError, message)
        return index

    def range_loop(self, axes: list[Any], wishes: list[str], dtype: DType, parallel: bool, visit: Visit) -> None:
        bounds = [[self.bound(bound, dtype) for bound in axis] for axis in axes]
        with self.emitter.counters(wishes) as counters:
            spans, index = (
                zip(*map(partial(range_of, self.emitter), bounds, counters), strict=True) if axes else ((), ())
            )
            with self.emitter.nested() as statements:
                visit(index)
        nest, body = tuple(zip(counters, spans, strict=True)), tuple(statements)
        if parallel:
            around = self.emitter.origin
            origin = replace(around, what=f"the loop over {', '.join(wishes)} in {around.what}")
            body = (ir.Map(nest or (("once", Span.point(ZERO)),), body, origin=origin),)
        else:
            for name, span in reversed(nest):
                body = (ir.Loop(name, span, body),)
        self.emitter.block += body
