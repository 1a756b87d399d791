"""What a variable can hold beside arrays, numbers and Python's own objects."""

from __future__ import annotations

from collections.abc import Callable, Hashable, ItemsView, KeysView, ValuesView
from dataclasses import dataclass, field
from types import MethodType
from typing import TYPE_CHECKING, Any

from codegen.expr import Const, Expr
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.trees import leaves_of, mapped

if TYPE_CHECKING:
    from dataflow.numpy_frontend.core.mixed_lists import MixedItems

CONTAINERS = (tuple, list, dict, set, frozenset, range, str, bytes, KeysView, ValuesView, ItemsView)


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values. Only a run knows which: the tag tells. It is a `Fork` or a `Mixed`."""

    tag: Poly
    options: tuple[Any, ...]

    @property
    def conditions(self) -> list[Expr]:
        """For all but the last option."""
        raise NotImplementedError


class Fork(Choice):
    """Values that each need code of their own, such as two arrays. The tag is the position of the one that holds."""

    @property
    def conditions(self) -> list[Expr]:
        return [equal(self.tag, position) for position in range(len(self.options) - 1)]


class EmptyOrFull(Fork):
    """`np.array` of a list that may be empty, which gives floats. A loop over the second option serves for both."""


def type_code(kind: Type) -> int:
    """A number below 128 for each type. NumPy's types come after Python's, and wide kinds after narrow ones."""
    return 64 * (kind.nature is Nature.STRONG) + 8 * "biufc".index(kind.dtype.kind) + kind.dtype.itemsize.bit_length()


@dataclass(frozen=True, eq=False)
class Mixed(Choice):
    """A number whose type only a run knows. The tag is the `type_code` of the option that holds. See `mixed.py`."""

    common: Typed
    """Whichever option holds, cast to the type of the last."""

    @property
    def conditions(self) -> list[Expr]:
        return [equal(self.tag, type_code(option.type)) for option in self.options[:-1]]


@dataclass(eq=False)
class Series:
    """A sequence whose length is symbolic: a range, the rows of an array, or a `zip` of such."""

    length: Poly
    item: Callable[[Poly], Any]
    holds: tuple[Any, ...] = ()
    """What its items come from."""
    bounds: tuple[Poly, ...] = ()
    """Those of a `range`."""
    array: Array | None = None
    """Where the items of a list are kept."""
    is_weak: bool = False
    """Whether those are Python's own numbers."""
    depth: int = 1
    """How many of the array's axes are lists."""
    flat: View | None = None
    """For `array.flat`, the array as one line."""
    maker: object = None
    """For `[0] * n`, whose items may be assigned, where it was made."""
    factors: tuple[Series, ...] = ()
    """The ranges that it is the product of."""
    mixed: MixedItems | None = None
    """In place of `array`, for a list of numbers that differ in type."""
    fields: Any = None
    """In place of `array`, for a list of tuples. See `lists.recorded`."""


@dataclass(frozen=True, eq=False)
class Method:
    function: Callable[..., Any]
    owner: Any
    name: str


@dataclass(frozen=True, eq=False)
class Generator(Method):
    """A call of a generator function, which has yet to run. The owner is that function with its arguments."""

    born: int


@dataclass(eq=False)
class Instance:
    """An object of one of the user's classes. Its attributes are variables; see `control/attributes.py`."""

    cls: type
    number: int
    source: int | None
    """Where a call finds it. None if the code makes it."""
    site: object
    """What names it in every walk: its source, or the place that makes it."""
    born: int = 0
    depth: int = 0
    """The number of maps that it was made in."""
    is_unique: bool = False
    """Whether each run makes it exactly once."""
    is_assigned: bool = False
    is_frozen: bool = False
    """Whether Python may have kept a copy of it."""
    order: dict[str, None] = field(default_factory=dict)
    """The attributes, as they were first assigned."""
    keys: dict[str, Any] = field(default_factory=dict)
    """If it is a list or a dict, the key that each attribute stands for. See `mirrors.py`."""
    methods: dict[Any, MethodType] = field(default_factory=dict)

    def bound(self, function: Any) -> MethodType:
        """The same each time, so that paths which meet can agree on it."""
        return self.methods.setdefault(function, MethodType(function, self))

    def __format__(self, spec: str) -> str:
        raise CodeError(f"a {self.cls.__name__} cannot be shown here. Show its fields.")


@dataclass(frozen=True, eq=False)
class Held:
    """A Python object that only a run has, such as what a call of Python returns. See `python/calls.py`."""

    slot: int
    example: Any = None
    """Something like it that is known when compiling, if there is any."""
    kind: Hashable = None
    """Its class, if that is known. Objects of one kind can meet after a branch or a loop without further cases."""
    source: str = "a call of Python"
    """What has given it, for messages."""
    items: Any = None
    """For a progress bar, the sequence that it shows."""
    item_types: set[Type | None] | None = None
    """For a list from outside, those of what is in it and of what the code appends. None stands for no number."""

    def untyped(self) -> CodeError:
        return CodeError(
            f"this needs the type of what {self.source} gives, which is not supported in compiled code and so runs in "
            "Python. Store the result in an array, convert it with float() or int(), or declare the function with "
            "dataflow.callback. See docs/numpy-functions.md for the functions that are supported."
        )


def is_dynamic(value: Any) -> bool:
    return isinstance(value, Typed | Array | Choice | Series | Method | Instance | Held)


def plain(value: Any) -> Any:
    """A scalar that is known when compiling, as Python has it."""
    if isinstance(value, Poly):
        value = Typed(ir.Index(value), Nature.WEAK)
    if not isinstance(value, Typed):
        return value
    number = value.expr.value if isinstance(value.expr, Const | ir.Index) else None
    if isinstance(number, Poly):
        number = number.value
    if number is None:
        return value
    return value.dtype.type(number) if value.nature is Nature.STRONG else value.dtype.type(number).item()


def holds_dynamic(value: Any) -> bool:
    return any(map(is_dynamic, leaves_of(value)))


def choice_in(value: Any) -> Choice | None:
    return next((leaf for leaf in leaves_of(value) if isinstance(leaf, Choice)), None)


def fork_in(value: Any) -> Fork | None:
    return next((leaf for leaf in leaves_of(value) if isinstance(leaf, Fork)), None)


def chosen(value: Any, tag: Poly, position: int) -> Any:
    """The value where it is known that the choices with this tag take the option at this position."""

    def option(leaf: Any) -> Any:
        return plain(leaf.options[position]) if isinstance(leaf, Choice) and leaf.tag == tag else leaf

    return mapped(value, option)
