"""`itertools`, and the built-in functions that are lazy. Most are generators, translated like the user's own."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_constant
from dataflow.numpy_frontend.core.table import FUNCTIONS, implements
from dataflow.numpy_frontend.core.values import Generator, Series
from dataflow.numpy_frontend.library.sequences import as_series, unrolled


def _translated(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a piece of plain Python the meaning of some functions."""

    def register(code: Callable[..., Any]) -> Callable[..., Any]:
        implements(*functions, takes_mixed=True)(lambda b, /, *args, **kwargs: b.call(code, *args, **kwargs))
        return code

    return register


def _indexable(b: Builder, iterable: Any) -> Any:
    return as_series(b, iterable) or (iterable if isinstance(iterable, list) else tuple(unrolled(b, iterable)))


def _pool(b: Builder, iterable: Any) -> Any:
    """The items as they are now. Rows stay views."""
    is_fixed = isinstance(iterable, Series) and iterable.bounds
    if is_fixed or isinstance(iterable, range) or (isinstance(iterable, Array) and iterable.ndim > 1):
        return as_series(b, iterable)
    return b.call(list, iterable)


@implements(itertools.combinations, takes_mixed=True)
def _combinations(b: Builder, iterable: Any, r: Any) -> Any:
    return b.call(_ascending, _pool(b, iterable), _size(b, r), 1, 0, ())


@implements(itertools.combinations_with_replacement, takes_mixed=True)
def _combinations_with_replacement(b: Builder, iterable: Any, r: Any) -> Any:
    return b.call(_ascending, _pool(b, iterable), _size(b, r), 0, 0, ())


@implements(itertools.permutations, takes_mixed=True)
def _permutations(b: Builder, iterable: Any, r: Any = None) -> Any:
    pool = _pool(b, iterable)
    return b.call(_distinct, pool, _size(b, b.call(len, pool) if r is None else r), (), ())


def _size(b: Builder, r: Any) -> int:
    if (size := as_constant(b, r, "the length of the tuples")) < 0:
        raise ValueError("r must be non-negative")
    return size


def _ascending(pool: Any, size: int, gap: int, start: int, head: tuple[Any, ...]) -> Iterator[Any]:
    if len(head) == size:
        yield head
    else:
        for at in range(start, len(pool)):
            yield from _ascending(pool, size, gap, at + gap, (*head, pool[at]))


def _distinct(pool: Any, size: int, used: tuple[int, ...], head: tuple[Any, ...]) -> Iterator[Any]:
    if len(head) == size:
        yield head
    else:
        for at in range(len(pool)):
            if at not in used:
                yield from _distinct(pool, size, (*used, at), (*head, pool[at]))


@_translated(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@_translated(itertools.repeat)
def _repeat(object: Any, times: Any = None) -> Iterator[Any]:
    while times is None:
        yield object
    for _ in range(times):
        yield object


@implements(itertools.cycle, takes_mixed=True)
def _cycle(b: Builder, iterable: Any) -> Any:
    if not isinstance(iterable, tuple | range | list | str) and not getattr(iterable, "bounds", None):
        raise CodeError("cycle takes a list, a tuple or a range. Index with % instead.")
    return b.call(_cycled, iterable)


def _cycled(pool: Any) -> Iterator[Any]:
    if isinstance(pool, list):  # which may still change during the first round
        first_round, pool = pool, list(pool)
        yield from first_round
    while len(pool):
        yield from pool


@_translated(itertools.chain)
def _chain(*iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@_translated(itertools.chain.from_iterable)
def _flattened(iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@_translated(itertools.pairwise)
def _pairwise(iterable: Any) -> Iterator[Any]:
    last = None
    for item in iterable:
        if last is not None:
            yield last[0], item
        last = (item,)


@_translated(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    last = None if initial is None else (initial,)
    if initial is not None:
        yield initial
    for item in iterable:
        last = (item if last is None else last[0] + item if func is None else func(last[0], item),)
        yield last[0]


@implements(itertools.islice, takes_mixed=True)
def _islice(b: Builder, iterable: Any, first: Any, *others: Any) -> Any:
    start, stop, step = (first, *others, None)[:3] if others else (None, first, None)
    b.call(_require_slice, start := 0 if start is None else start, stop, step := 1 if step is None else step)
    return b.call(_sliced, iterable, start, stop, step)


def _require_slice(start: int, stop: int | None, step: int) -> None:
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step must be positive")


def _sliced(iterable: Any, start: int, stop: int | None, step: int) -> Iterator[Any]:
    end = None if stop is None else max(start, stop)
    if end == 0:
        return
    for at, item in enumerate(iterable):
        if at >= start and (at - start) % step == 0:
            yield item
        if at + 1 == end:
            return


@_translated(itertools.takewhile)
def _takewhile(predicate: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@_translated(itertools.starmap)
def _starmap(function: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        yield function(*item)


@_translated(filter)
def _filter(function: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@_translated(functools.reduce)
def _reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    result = initial
    for item in iterable:
        result = (function(result[0], item) if len(result) else item,)
    if not len(result):
        raise TypeError("reduce() of empty iterable with no initial value")
    return result[0]


def enumerated(generator: Any, start: int = 0) -> Iterator[Any]:
    for item in generator:
        yield start, item
        start += 1


def summed(generator: Any, start: Any = 0) -> Any:
    for item in generator:
        start = start + item
    return start


def first_item(generator: Any, *default: Any) -> Any:
    for item in generator:
        return item
    if not len(default):
        raise StopIteration
    return default[0]


def zipped(b: Builder, iterables: tuple[Any, ...]) -> Any:
    """`zip` with a generator among its arguments."""
    at, *others = (at for at, one in enumerate(iterables) if isinstance(one, Generator))
    if others:
        raise CodeError("zip can take one generator at most. Make the others lists.")
    before, after = (tuple(_indexable(b, one) for one in some) for some in (iterables[:at], iterables[at + 1 :]))
    return b.call(_beside, before, iterables[at], after)


def _beside(before: tuple[Any, ...], generator: Any, after: tuple[Any, ...]) -> Iterator[Any]:
    at = 0
    if _is_over(before, at):
        return
    for item in generator:
        if _is_over(after, at):
            return
        yield (*[one[at] for one in before], item, *[one[at] for one in after])
        at += 1
        if _is_over(before, at):
            return


def in_turn(b: Builder, iterables: list[Any], length: int) -> Any:
    """`zip` of sequences that change while it is used."""
    return b.call(_rows, tuple(_indexable(b, one) for one in iterables), tuple(range(length)))


def _rows(sequences: tuple[Any, ...], positions: tuple[int, ...]) -> Iterator[Any]:
    for at in positions:
        yield (*[one[at] for one in sequences],)


def _is_over(sequences: tuple[Any, ...], at: int) -> bool:
    found = False
    for sequence in sequences:
        found = found or at >= len(sequence)
    return found


_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.add: lambda a, b: a + b,
    operator.sub: lambda a, b: a - b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.matmul: lambda a, b: a @ b,
    operator.neg: lambda a: -a,
}
for _operator, _code in _OPERATORS.items():
    _translated(_operator)(_code)


@implements(operator.index, reads=int)
def _index(b: Builder, value: Any) -> Any:
    FUNCTIONS[range](b, value)  # which refuses floats
    return FUNCTIONS[int](b, value)
