"""`for` loops: counted where the items come from a range or an array, and otherwise unrolled."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from codegen.expr import TRUE
from dataflow.compiler.algebra import Span, direction_of, var
from dataflow.compiler.python.control_flow import Iteration
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.joins import arrays_reached
from dataflow.numpy_frontend.core.arrays import View, copied
from dataflow.numpy_frontend.core.builder import CountedLoop
from dataflow.numpy_frontend.core.values import Choice, Generator, Held, Series, fork_in, plain
from dataflow.numpy_frontend.library.sequences import as_series
from dataflow.numpy_frontend.walker.cases import deferring_errors, kept
from dataflow.numpy_frontend.walker.generators import consume
from dataflow.numpy_frontend.walker.lists import live_items
from dataflow.numpy_frontend.walker.progress import advance, steps_of
from dataflow.numpy_frontend.walker.python_blocks import loop_over_object
from dataflow.numpy_frontend.walker.special_methods import class_of, defines, special

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


class _CopyFirst(BaseException):
    """The loop is better entered with copies in these variables."""


def loop_over(walker: Walker, iterable: Any, node: ast.For, names: set[str], iteration: Iteration) -> None:
    b, given = walker.b, iterable
    if isinstance(iterable := kept(b, iterable), Choice):

        def arm(option: Any) -> None:
            with deferring_errors(b):
                loop_over(walker, option, node, names, iteration)

        with b.holding(iterable):
            b.scope.switch(iterable.conditions, names, [partial(arm, one) for one in iterable.options])
        return
    if defines(iterable, "__iter__") and inspect.isgeneratorfunction(getattr(class_of(iterable), "__iter__", None)):
        iterable = special(b, iterable, "__iter__")
    if isinstance(iterable, Held):
        (loop_over_object if iterable.items is None else _with_progress)(walker, iterable, node, names, iteration)
        return
    if isinstance(node.iter, ast.Name) and isinstance(iterable, Series) and iterable.flat is not None:
        raise CodeError(f"{node.iter.id!r} is an iterator, which keeps its place. Loop over `.flat` itself.")

    def visit(item: Any) -> None:
        iteration(partial(walker.assign_to, node.target, item))

    with b.holding(iterable):
        if isinstance(iterable, Generator):
            consume(walker, iterable, node, names, visit)
            return
        if node not in b.decisions.unrolled and (series := as_series(b, iterable)) is not None:
            _over(b, node, names, series, visit)
            return
        taken = walker.iterators.taken_by(given)
        for item in live_items(b, iterable, node.iter, taken.lists):
            taken.require_current(b)
            visit(item)
            if not b.scope.reachable:
                return


def _with_progress(walker: Walker, bar: Held, node: ast.For, names: set[str], iteration: Iteration) -> None:
    steps = steps_of(walker.b, bar)

    def advanced(assign: Callable[[], None]) -> None:
        advance(walker.b, steps)
        assign()

    loop_over(walker, bar.items, node, names, lambda assign: iteration(partial(advanced, assign)))
    if walker.scope.reachable and not isinstance(bar.items, Generator):
        advance(walker.b, steps)


def _over(b: JoiningBuilder, node: ast.For, names: set[str], series: Series, visit: Callable[[Any], None]) -> None:
    if series.factors:
        _over_product(b, node, names, series.factors, visit)
        return
    with b.counters([node.target.id if isinstance(node.target, ast.Name) else "item"]) as (counter,):
        span, item = Span.of_size(series.length), partial(series.item, var(counter))
        if series.bounds and b.expects(series.bounds[2] * direction_of(series.bounds[2]) - 1):
            span, item = Span.of_slice(*series.bounds), partial(plain, var(counter))
        b.for_loops.append(loop := CountedLoop(node, counter, series.length, next(b.clock)))
        try:
            _counted_loop(b, loop, span, names, lambda: visit(plain(item())))
        finally:
            b.for_loops.pop()


def _over_product(
    b: JoiningBuilder,
    node: ast.For,
    names: set[str],
    factors: tuple[Series, ...],
    visit: Callable[[Any], None],
    *items: Any,
) -> None:
    if not factors:
        visit(items)
    else:
        _over(b, node, names, factors[0], partial(_over_product, b, node, names, factors[1:], visit, *items))


def _counted_loop(b: JoiningBuilder, loop: CountedLoop, span: Span, names: set[str], body: Callable[[], None]) -> None:
    """In `u = step(u)`, the first iteration reads an argument and the others do not, which takes two bodies.

    One body serves if `u` is copied first. That cannot show if the first iteration runs, and only reads it.
    """
    names = names | b.attributes.carried()
    before = dict(b.scope.bindings)
    spare = {memory for _, memory in b.spare_memory(b.scope, names)}
    entering = {name: before[name].value for name in sorted(names & before.keys()) if before[name].assigned == TRUE}
    shared = {name: one for name, one in entering.items() if isinstance(one, View) and one.memory not in spare}
    is_first = fork_in(entering) is None

    def first_try() -> None:
        nonlocal is_first
        body()
        found = [name for name in shared if is_first and _is_replaced(b, name, shared[name], names, loop.start)]
        if found:
            raise _CopyFirst(*found)
        is_first = False

    try:
        b.scope.loop(loop.node, names, (loop.counter, span), first_try)
    except _CopyFirst as wish:
        b.scope.bindings, b.scope.reachable = before, True
        for name in wish.args if b.holds(loop.length - 1) else ():
            b.scope.bind(name, copied(b, shared[name], name=name))
        b.scope.loop(loop.node, names, (loop.counter, span), body)


def _is_replaced(b: JoiningBuilder, name: str, old: View, names: set[str], since: int) -> bool:
    """Whether the iteration has given the variable a new array of the same kind, and is done with the old one."""
    bindings, memory = b.scope.bindings, old.memory
    new = bindings[name].value if b.scope.reachable and name in bindings else None
    if not isinstance(new, View) or new.memory.born < since or (new.dtype, new.ndim) != (old.dtype, old.ndim):
        return False
    carried = arrays_reached(bindings[other].value for other in names & bindings.keys())
    is_gone = all(view.memory is not memory for view in carried) and not b.has_left(memory, since)
    return is_gone and memory.written < since and old.is_whole and memory.container.is_contiguous
