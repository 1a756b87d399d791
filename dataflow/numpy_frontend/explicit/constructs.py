"""The names that programs use for explicit dataflow. The walker knows them; here is what they do in plain Python."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from dataflow import dtypes
from dataflow.dtypes import ScheduleType


def _only_in_programs(name: str) -> NoReturn:
    raise TypeError(f"dataflow.{name} has a meaning only inside a function that is decorated with dataflow.program")


@dataclass(frozen=True, eq=False)
class MapRange:
    """What `map[...]` gives: a slice for each parameter."""

    slices: tuple[Any, ...]
    schedule: ScheduleType = ScheduleType.Default

    def __matmul__(self, schedule: ScheduleType) -> "MapRange":
        if not isinstance(schedule, ScheduleType):
            raise TypeError(f"a map takes a ScheduleType after @, not {schedule!r}")
        return replace(self, schedule=schedule)

    def __iter__(self) -> Iterator[Any]:
        ranges = [range(one.start or 0, one.stop, one.step or 1) for one in self.slices]
        return iter(ranges[0]) if len(ranges) == 1 else itertools.product(*ranges)


class _Map:
    """A parallel loop, `for i, j in map[0:N, 0:M]`; or, as `@map(_[0:N, 0:M])`, one around a tasklet."""

    def __getitem__(self, key: Any) -> MapRange:
        return MapRange(key if isinstance(key, tuple) else (key,))

    def __call__(self, *ranges: Any) -> NoReturn:
        _only_in_programs("map")


class _Tasklet:
    """Code that reaches data only through memlets, `a << A[i]` and `b >> B[i]`. Use it in `with`, or as a decorator."""

    def __call__(self, language: Any = dtypes.Language.Python, side_effects: bool = False) -> NoReturn:
        _only_in_programs("tasklet")

    def __enter__(self) -> NoReturn:
        _only_in_programs("tasklet")

    def __exit__(self, *error: object) -> None:
        pass


map, tasklet = _Map(), _Tasklet()


def mapscope(ranges: Any) -> NoReturn:
    """Like `@map`, around a body that may hold any statements."""
    _only_in_programs("mapscope")


def consume(stream: Any, processing_elements: Any = 1, condition: Callable[[], bool] | None = None) -> NoReturn:
    """Runs the tasklet `f(element, worker)` on each element of a stream, until it is empty or `condition()` holds."""
    _only_in_programs("consume")


def consumescope(stream: Any, processing_elements: Any = 1, condition: Callable[[], bool] | None = None) -> NoReturn:
    """Like `@consume`, around a body that may hold any statements."""
    _only_in_programs("consumescope")


def define_local(dimensions: Any, dtype: Any = dtypes.float32, **hints: Any) -> np.ndarray:
    """A transient array, which starts as zeros."""
    return np.zeros(dimensions, dtypes.typeclass(dtype).dtype)


def define_local_scalar(dtype: Any = dtypes.float32, **hints: Any) -> np.ndarray:
    """A transient scalar, which starts as zero."""
    return define_local([1], dtype)


def define_stream(dtype: Any = dtypes.float32, buffer_size: Any = 1) -> deque[Any]:
    """An empty queue. It grows as needed, so `buffer_size` limits nothing."""
    return deque()


def define_streamarray(dimensions: Any, dtype: Any = dtypes.float32, buffer_size: Any = 1) -> np.ndarray:
    """An array of empty queues."""
    return np.asarray(np.frompyfunc(lambda _: deque(), 1, 1)(np.zeros(dimensions)))


def reduce(op: Any, in_array: Any, out_array: Any = None, axis: Any = None, identity: Any = None) -> Any:
    """Combines elements along axes by a lambda. Without an `identity`, it starts from what the output holds."""
    axes = list(range(np.ndim(in_array)) if axis is None else np.atleast_1d(axis))
    moved = np.moveaxis(in_array, axes, range(len(axes)))
    terms = list(moved.reshape(-1, *moved.shape[len(axes) :]))
    start = out_array if identity is None else identity
    return _delivered(functools.reduce(np.vectorize(op), terms if start is None else [start, *terms]), out_array)


def elementwise(func: Any, in_array: Any, out_array: Any = None) -> Any:
    """Applies a lambda to each element. A new result has the type of the input."""
    return _delivered(np.vectorize(func, [(in_array if out_array is None else out_array).dtype])(in_array), out_array)


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return None
