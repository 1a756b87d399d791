"""Comprehensions. A short one is unrolled, a plain one fills an array, and any other becomes loops that append."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.control.attributes import is_uncarried
from dataflow.numpy_frontend.core.arrays import VIEW_OR_COPY, Array, View, empty
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED
from dataflow.numpy_frontend.core.lists import listed
from dataflow.numpy_frontend.core.mixed import types_of
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import EmptyOrFull, Generator, Held, Mixed, Series, holds_dynamic, plain
from dataflow.numpy_frontend.library.sequences import SHORT, as_series, is_long
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.walker.any_all import ITERABLE, nested_loops
from dataflow.numpy_frontend.walker.cases import for_each_fork, kept
from dataflow.numpy_frontend.walker.list_changes import set_sequence_item
from dataflow.numpy_frontend.walker.lists import live_items

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


_ITEMS = "items@"


def comprehension(walker: Walker, node: ast.ListComp | ast.GeneratorExp) -> Any:
    b, is_generator = walker.b, isinstance(node, ast.GeneratorExp)
    is_lazy = is_generator and (node not in walker.liveness.consumed_at_once or node in b.decisions.lazy)
    if is_lazy or node in b.decisions.looped:
        loops, iterable = walker.closure(_as_function(node, is_lazy)), walker.evaluate(node.generators[0].iter)
        return for_each_fork(b, lambda one: walker.inlined(loops, [[one]], {}), iterable)
    items = _all_items(walker, node, start := next(b.clock))
    memories = (leaf.memory for leaf in leaves_of(items) if isinstance(leaf, View))
    if is_generator and any(memory.born < start < memory.updated for memory in memories):
        b.decisions.lazy.add(node)
        b.revise(start)
    return items


def _all_items(walker: Walker, node: ast.ListComp | ast.GeneratorExp, start: int) -> Any:
    b, clause = walker.b, node.generators[0]

    def as_loops() -> NoReturn:
        b.decisions.looped.add(node)
        b.revise(start)

    with walker.inner_scope():
        if len(node.generators) == 1 and not clause.ifs:
            with b.holding(iterable := kept(b, walker.evaluate(clause.iter))):
                try:
                    if not isinstance(iterable, Generator | Held):
                        return _plain(walker, node, iterable, as_loops)
                except CodeError as error:
                    if not is_uncarried(error):
                        raise
                as_loops()
        items, clauses = [], walker.comprehended(node.generators)
        while _has_more(clauses, as_loops):
            items.append(walker.evaluate(node.elt))
            if len(items) > MOST_UNROLLED and holds_dynamic(items[-1]):
                as_loops()
        return b.made(items)


def _has_more(clauses: Iterator[None], as_loops: Callable[[], NoReturn]) -> bool:
    try:
        return next(clauses, False) is None
    except CodeError:  # only a run knows a length or a condition
        as_loops()


def dict_comprehension(walker: Walker, node: ast.DictComp) -> Any:
    with walker.inner_scope():
        found = walker.b.made({})
        for _ in walker.comprehended(node.generators):
            set_sequence_item(walker.b, found, walker.evaluate(node.key), walker.evaluate(node.value))
        return found


def drained(walker: Walker, generator: Generator) -> Any:
    """The list of a generator's items."""
    function = generator.owner[0]
    node = _copy_for(
        getattr(function, "definition", None) or function.__code__, walker.b.origin.place, walker.last_call
    )
    return walker.inlined(walker.closure(_as_function(node, False)), [[generator]], {})


@lru_cache(maxsize=256)
def _copy_for(*use: object) -> ast.ListComp:
    """Decisions belong to nodes, so each use has its own."""
    clause = ast.comprehension(ast.Name("item@", ast.Store()), ast.Constant(None), [], 0)
    return ast.fix_missing_locations(ast.ListComp(ast.Name("item@", ast.Load()), [clause]))


@lru_cache(maxsize=256)
def _as_function(node: ast.ListComp | ast.GeneratorExp, is_lazy: bool) -> ast.FunctionDef:
    """It takes `[first iterable]`.

    [f(x) for x in xs if c]   ->   items = []
                                   for x in xs: if c: items.append(f(x))
                                   return items
    """
    items = ast.Name(_ITEMS, ast.Load())
    appended = ast.Call(ast.Attribute(items, "append", ast.Load()), [node.elt], [])
    body = [nested_loops(node.generators, ast.Expr(ast.Yield(node.elt) if is_lazy else appended))]
    if not is_lazy:
        body = [ast.Assign([ast.Name(_ITEMS, ast.Store())], ast.List([], ast.Load())), *body, ast.Return(items)]
    parameters = ast.arguments([], [ast.arg(ITERABLE)], None, [], [], None, [])
    return ast.fix_missing_locations(ast.copy_location(ast.FunctionDef("<loops>", parameters, body, []), node))


def _plain(
    walker: Walker, node: ast.ListComp | ast.GeneratorExp, iterable: Any, as_loops: Callable[[], NoReturn]
) -> Any:
    item, (clause,) = node.elt, node.generators
    b = walker.b

    def element(value: Any) -> Any:
        walker.bind_item(clause.target, plain(value))
        return walker.evaluate(item)

    if isinstance(iterable, EmptyOrFull):
        iterable = iterable.options[1]
    series = None if node in b.decisions.unrolled else as_series(b, iterable)
    if series is None or (series.length.is_constant and series.length.offset <= SHORT):
        return b.made(
            [
                element(value)
                for value in live_items(b, iterable, clause.iter, walker.iterators.taken_by(iterable).lists)
            ]
        )
    with b.joining(b.scope, (), forks=True) as join, b.nested(), b.loop(series.length) as at:
        found = element(series.item(at))
        sample = found.array if isinstance(found, Series) else found
        items = found.mixed if isinstance(found, Series) else None
        shape = (found.length, *items.inner) if items else sample.shape if isinstance(sample, Array) else ()
        inner = tuple(map(b.simplified, shape))
    if (items or isinstance(found, Mixed)) and not any(map(join.buffers.is_inner, inner)):
        result = MixedItems.allocated(b, items.types if items else types_of(found), (series.length, *inner))
        with b.joining(b.scope, (), forks=True), b.loop(series.length) as at:
            found = element(series.item(at))
            with b.each(inner) as index:
                result.put((at, *index), found.mixed.at(index) if items else found)
        return result.series(series.length)
    if not (is_number(sample) or isinstance(sample, Array)) or any(map(join.buffers.is_inner, inner)):
        if is_long(b, series.length):
            as_loops()
        b.decisions.unrolled.add(node)
        b.revise(join.start)
    first = sample if isinstance(sample, Array) else as_scalar(sample)
    array = empty(b, first.dtype, (series.length, *inner), name="items")
    with b.joining(b.scope, (), forks=True), b.loop(series.length) as at:
        array.subarray(at).fill(as_array(b, element(series.item(at))).at)
    if isinstance(sample, View) and sample.memory.born < join.start:  # Python's list would hold views
        array.memory.twin, array.memory.write_error = sample.memory, VIEW_OR_COPY
    if isinstance(found, Series):
        return listed(b, array, found.is_weak, found.depth + 1)
    return listed(b, array, isinstance(first, Typed) and first.nature is Nature.WEAK)
