"""Stand-ins for a call's arguments, and the small real values that they take in a trial."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.compiler.algebra import Poly
from dataflow.numpy_frontend.core.arrays import Order
from dataflow.numpy_frontend.core.trees import leaves_of, mapped


class Data(Enum):
    """What the examples hold. Between them, these show whether a result's type or size depends on the values."""

    TAME = auto()
    """Rising vectors between 0 and 1, and positive definite matrices, which nearly all functions accept."""
    WILD = auto()
    """Both signs, and matrices with complex eigenvalues."""
    ONES = auto()
    ZEROS = auto()
    WIDE = auto()
    """Like `TAME` over a wide range, for a function that compares its arguments with constants."""


@dataclass
class Trial:
    integers: Mapping[Poly, int]
    """A value for each size and each integer of the call."""
    data: Data
    has_pivots: bool = False
    """Whether a vector of int32 may go to LAPACK, which trusts it to hold row numbers."""
    read_only: Collection[SomeArray] = ()
    arrays: dict[SomeArray, np.ndarray] = field(default_factory=dict)
    objects: list[Any] = field(default_factory=list)
    floats: int = 0
    """How many have been made. Each is larger than the last, as the ends of a range must be."""

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(sum(map(abs, self.integers.values())))

    def filled(self, value: Any) -> Any:
        """With an example in place of each stand-in, in new lists."""
        return mapped(value, lambda leaf: leaf.example(self) if isinstance(leaf, StandIn) else leaf)


class StandIn:
    def example(self, trial: Trial) -> Any:
        raise NotImplementedError


def stand_ins(value: Any) -> Iterator[StandIn]:
    """Also those that its objects were made of."""
    for leaf in leaves_of(value):
        if isinstance(leaf, Made):
            yield from stand_ins(leaf.arguments)
        elif isinstance(leaf, StandIn):
            yield leaf


@dataclass(frozen=True)
class SomeInteger(StandIn):
    kind: type
    value: Poly

    def example(self, trial: Trial) -> Any:
        return self.kind(trial.integers[self.value])


@dataclass(frozen=True)
class SomeNumber(StandIn):
    kind: type

    def example(self, trial: Trial) -> Any:
        if self.kind in (bool, np.bool_):
            return self.kind(trial.data in (Data.TAME, Data.ONES))
        tame, trial.floats = trial.random.uniform(0.11, 0.14) * 2.6 ** min(trial.floats, 4), trial.floats + 1
        values = {Data.TAME: tame, Data.WILD: -1 - tame, Data.ONES: 1, Data.ZEROS: 0, Data.WIDE: 4000 * tame}
        return self.kind(values[trial.data])


@dataclass(frozen=True, eq=False)
class SomeArray(StandIn):
    dtype: DType
    sizes: tuple[Poly, ...]
    order: Order

    def example(self, trial: Trial) -> np.ndarray:
        shape = tuple(trial.integers[size] for size in self.sizes)
        array = np.empty([shape[axis] for axis in self.order], self.dtype).transpose(np.argsort(self.order))
        array[...] = _elements(trial, self.dtype, shape)
        array.flags.writeable = self not in trial.read_only
        trial.arrays[self] = array
        return array


@dataclass(frozen=True)
class SomeSparse(StandIn):
    kind: type
    dtype: DType
    sizes: tuple[Poly, ...]

    def example(self, trial: Trial) -> Any:
        """A band, so that it is cheap at any size."""
        from scipy.sparse import diags_array

        shape = tuple(trial.integers[size] for size in self.sizes)
        if len(shape) != 2 or min(shape) < 2:
            return self.kind(np.ones(shape, self.dtype))
        band = {Data.ZEROS: (0.0, 0.0, 0.0), Data.WILD: (-2.0, -1.0, 3.0)}.get(trial.data, (1.0, 4.0, 1.0))
        return self.kind(diags_array(band, offsets=(-1, 0, 1), shape=shape).astype(self.dtype))


@dataclass(frozen=True, eq=False)
class Made(StandIn):
    """An object that a library has returned, such as a factorisation or a spline. Each trial makes it again."""

    function: Callable[..., Any]
    arguments: tuple[Any, Any]
    position: int
    """Among the leaves of the result."""
    sample: Any

    def example(self, trial: Trial) -> Any:
        args, kwargs = trial.filled(self.arguments)
        trial.objects.append(list(leaves_of(self.function(*args, **kwargs)))[self.position])
        return trial.objects[-1]


def _elements(trial: Trial, dtype: DType, shape: tuple[int, ...]) -> Any:
    data, random = trial.data, trial.random
    if data is Data.ONES or (trial.has_pivots and dtype == np.int32 and len(shape) == 1):
        return 1
    if data is Data.ZEROS or 0 in shape:
        return 0
    if dtype.kind == "b":
        return random.random(shape) < (0.7 if data is Data.TAME else 0.3)
    if dtype.kind in "iu" and len(shape) == 1:  # they may be positions
        return random.integers(0, 2, shape) if data is Data.WILD else np.arange(shape[0]) + (shape[0] == 1)
    values = _wild(random, shape) if data is Data.WILD else _tame(random, shape, data is Data.WIDE)
    if dtype.kind == "c" and data is Data.WILD:
        return values + 1j * random.normal(size=shape)
    return np.abs(values) if dtype.kind == "u" else values


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2]


def _wild(random: np.random.Generator, shape: tuple[int, ...]) -> Any:
    values = np.asarray(random.normal(size=shape))
    if not _is_square(shape):
        values.flat[-1] = -3
        return values
    values = values / shape[-1] - 2 * np.eye(shape[-1])
    if shape[-1] > 1:  # a rotation of the first two axes
        values[..., 0, 1], values[..., 1, 0] = 5, -5
    return values


def _tame(random: np.random.Generator, shape: tuple[int, ...], is_wide: bool) -> Any:
    if len(shape) == 1:
        return np.linspace(*((-1e6, 1e6) if is_wide else (0.1, 0.9)), shape[0])
    values = np.asarray(random.uniform(0.1, 0.9, shape))
    if _is_square(shape):
        return values + values.mT + 2 * shape[-1] * np.eye(shape[-1])
    if len(shape) == 2 and shape[0] < shape[1]:  # a banded matrix has its diagonal in the first or the last row
        values[0 if is_wide else -1] += 2 * shape[0]
    return values
