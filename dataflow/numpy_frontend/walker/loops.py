"""`for` loops: counted where the items come from a range or an array, and otherwise unrolled."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from codegen.expr import TRUE
from dataflow.compiler.algebra.poly import var
from dataflow.compiler.algebra.span import Span, direction_of
from dataflow.compiler.python.statements import Iteration
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.joins import arrays_reached
from dataflow.numpy_frontend.core.arrays import View, copied
from dataflow.numpy_frontend.core.builder import CountedLoop
from dataflow.numpy_frontend.core.values import Choice, Series, fork_in, plain
from dataflow.numpy_frontend.library.sequences import as_series
from dataflow.numpy_frontend.walker.texts import Texts


class _CopyFirst(BaseException):
    """The loop is better entered with copies in these variables."""


class Loops(Texts):
    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        self.loop_over(self.evaluate(node.iter), node, names, iteration)

    def loop_over(self, iterable: Any, node: ast.For, names: set[str], iteration: Iteration) -> None:
        if isinstance(iterable := self.kept(iterable), Choice):

            def arm(option: Any) -> None:
                with self.deferring_errors():
                    self.loop_over(option, node, names, iteration)

            with self.b.holding(iterable):
                self.scope.switch(iterable.conditions, names, [partial(arm, one) for one in iterable.options])
            return
        if isinstance(node.iter, ast.Name) and isinstance(iterable, Series) and iterable.flat is not None:
            raise CodeError(f"{node.iter.id!r} is an iterator, which keeps its place. Loop over `.flat` itself.")

        def visit(item: Any) -> None:
            iteration(partial(self.assign_to, node.target, item))

        with self.b.holding(iterable):
            if node not in self.b.eager and (series := as_series(self.b, iterable)) is not None:
                self.over(node, names, series, visit)
                return
            for item in self.items_as_they_are(iterable, node.iter):
                visit(item)
                if not self.scope.reachable:
                    return

    def over(self, node: ast.For, names: set[str], series: Series, visit: Callable[[Any], None]) -> None:
        if series.factors:
            self.over_product(node, names, series.factors, visit)
            return
        with self.b.counters([node.target.id if isinstance(node.target, ast.Name) else "item"]) as (counter,):
            span, item = Span.of_size(series.length), partial(series.item, var(counter))
            if series.bounds and self.b.holds(series.bounds[2] * direction_of(series.bounds[2]) - 1):
                span, item = Span.of_slice(*series.bounds), partial(plain, var(counter))
            self.b.for_loops.append(loop := CountedLoop(node, counter, series.length, next(self.b.clock)))
            try:
                self.counted_loop(loop, span, names, lambda: visit(plain(item())))
            finally:
                self.b.for_loops.pop()

    def over_product(
        self, node: ast.For, names: set[str], factors: tuple[Series, ...], visit: Callable[[Any], None], *items: Any
    ) -> None:
        if not factors:
            visit(items)
        else:
            self.over(node, names, factors[0], partial(self.over_product, node, names, factors[1:], visit, *items))

    def counted_loop(self, loop: CountedLoop, span: Span, names: set[str], body: Callable[[], None]) -> None:
        """In `u = step(u)`, the first iteration reads an argument and the others do not, which takes two bodies.

        One body serves if `u` is copied first. That cannot show if the first iteration runs, and only reads it.
        """
        before = dict(self.scope.bindings)
        spare = {memory for _, memory in self.b.spare_memory(self.scope, names)}
        entering = {name: before[name].value for name in sorted(names & before.keys()) if before[name].assigned == TRUE}
        shared = {name: one for name, one in entering.items() if isinstance(one, View) and one.memory not in spare}
        is_first = fork_in(entering) is None

        def watched_body() -> None:
            nonlocal is_first
            body()
            found = [name for name in shared if is_first and self.is_replaced(name, shared[name], names, loop.start)]
            if found:
                raise _CopyFirst(*found)
            is_first = False

        try:
            self.scope.loop(loop.node, names, (loop.counter, span), watched_body)
        except _CopyFirst as wish:
            self.scope.bindings, self.scope.reachable = before, True
            for name in wish.args if self.b.holds(loop.length - 1) else ():
                self.scope.bind(name, copied(self.b, shared[name], name=name))
            self.scope.loop(loop.node, names, (loop.counter, span), body)

    def is_replaced(self, name: str, old: View, names: set[str], since: int) -> bool:
        """Whether the iteration has given the variable a new array of the same kind, and is done with the old one."""
        bindings, memory = self.scope.bindings, old.memory
        new = bindings[name].value if self.scope.reachable and name in bindings else None
        if not isinstance(new, View) or new.memory.born < since or (new.dtype, new.ndim) != (old.dtype, old.ndim):
            return False
        carried = arrays_reached(bindings[other].value for other in names & bindings.keys())
        is_gone = all(view.memory is not memory for view in carried) and not self.b.has_left(memory, since)
        return is_gone and memory.written < since and old.is_whole and memory.container.is_contiguous
