"""A field of numbers, as Python sees it."""

from __future__ import annotations

import linecache
import operator
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from dataflow.dtypes import typeclass
from dataflow.errors import calling_frame
from dataflow.lang.config import cfg
from dataflow.lang.dtypes import resolved
from dataflow.lang.fields import bulk
from dataflow.lang.fields.axes import OffsetError, indices, integers
from dataflow.lang.fields.host import put
from dataflow.lang.fields.tree import SNode, current_root
from dataflow.lang.launch import session
from dataflow.lang.scalars import loaded
from dataflow.lang.tracing import active

_ASSIGNMENT = re.compile(rb"(?:^|;)\s*(?:\w+\.)*([A-Za-z]\w*)\s*=[\s\[(]*$")


def guessed_name() -> str:
    """The variable that the user's call is assigned to, for messages and drawings to call a field by."""
    if (frame := calling_frame()) is None:
        return "field"
    line, _, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    found = _ASSIGNMENT.search(linecache.getline(frame.f_code.co_filename, line or 0).encode()[: column or 0])
    return found.group(1).decode() if found else "field"


class Field:
    """What scalar and matrix fields share."""

    name: str
    to_numpy: Callable[..., np.ndarray]

    def __str__(self) -> str:
        node = self.get_field_members()[0].node
        has_values = node is not None and node.session.alive and not node.is_destroyed
        return str(self.to_numpy()) if has_values and active() is None else repr(self)

    def get_field_members(self) -> list[ScalarField]:
        raise NotImplementedError

    @property
    def snode(self) -> SNode:
        if (node := self.get_field_members()[0].node) is None:
            raise RuntimeError(
                f"the field {self.name!r} has no place. Give it a shape, or pass it to a node's place()."
            )
        return node

    @property
    def shape(self) -> tuple[int, ...]:
        return self.snode.shape

    def parent(self, n: int = 1) -> SNode | None:
        return self.snode.parent(n)

    def __iter__(self) -> NoReturn:
        raise TypeError("a field can only be looped over in a kernel. In Python, use to_numpy() or range().")

    def require_python(self, method: str) -> None:
        if active() is not None:
            raise RuntimeError(f"{method} cannot be called inside a kernel. Call it from Python, or write a loop.")

    def copy_from(self, other: Field) -> None:
        """Set all elements, from a field of the same shape. Only values other than +0 activate their cells."""
        self.require_python("copy_from")
        if not isinstance(other, Field):
            raise TypeError(f"copy_from takes a field, not {type(other).__name__}. For an array, use from_numpy.")
        targets, sources = self.get_field_members(), other.get_field_members()
        if self.shape != other.shape or len(targets) != len(sources):
            raise ValueError(f"cannot copy {other!r} to {self!r}: their shapes differ")
        for target, source in zip(targets, sources, strict=True):
            if any(map(operator.mod, source.snode.layout.span, target.snode.layout.span)):
                raise ValueError(f"cannot copy {other!r} to {self!r}, which has fewer elements. Write a kernel for it.")
        for target, source in zip(targets, sources, strict=True):
            if target.is_immediate and source.is_immediate:
                target.from_numpy(source.array(writes=False))
                target.snode.session.count_loop()
            else:
                bulk.copy(target.snode, source.snode)


class ScalarField(Field):
    def __init__(self, dtype: Any, name: str, is_grad: bool = False) -> None:
        self.dtype, self.name, self.is_grad = typeclass(resolved(dtype)), name, is_grad
        self.node: SNode | None = None
        self.offset: tuple[int, ...] = ()
        self._session = session.current()

    def __repr__(self) -> str:
        return f"<field {self.name} of {self.dtype}, {f'shape {self.shape}' if self.node else 'not placed'}>"

    def get_field_members(self) -> list[ScalarField]:
        return [self]

    def require_unplaced(self, now: session.Session) -> None:
        if self.node is not None:
            raise RuntimeError(f"the field {self.name!r} has been placed already. Declare it without a shape.")
        if now is not self._session:
            raise RuntimeError(f"the field {self.name!r} was made before the last ti.init(). Make it again.")

    @cached_property
    def grad(self) -> ScalarField:
        """An ordinary field, which nothing fills in."""
        return ScalarField(self.dtype, f"{self.name}_grad", is_grad=True)

    # Elements

    def __getitem__(self, key: Any) -> Any:
        if (translator := active()) is not None:
            return translator.subscript(self, key)
        return self.read(self.cell(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if (translator := active()) is not None:
            translator.assign_element(self, key, value)
        else:
            self.write(self.cell(key), value)

    def read(self, cell: tuple[int, ...]) -> Any:
        view, names = self._dense
        if view is None:
            return self.snode.host.read(cell)
        self._session.host_access(names, False)
        return view[cell]

    def write(self, cell: tuple[int, ...], value: Any) -> None:
        view, names = self._dense
        if view is None:
            self.snode.host.write(cell, loaded(value))
            return
        self._session.host_access(names, True)
        try:
            view[cell] = value
        except (TypeError, ValueError, OverflowError):
            put(view, cell, loaded(value))

    @cached_property
    def _dense(self) -> tuple[Any, tuple[str]]:
        """The elements, unless the field is sparse, and the container's name."""
        layout = self.snode.layout
        return None if layout.sparse_path else self._session.arrays[layout.name].data, (layout.name,)

    def drop_view(self) -> None:
        """The memory is going. The next access asks the node again, which says why it has gone."""
        vars(self).pop("_dense", None)

    @cached_property
    def _plain_shape(self) -> tuple[int, ...] | None:
        """The shape, if indices need no translating."""
        layout = self.snode.layout
        return layout.shape if layout.shape == layout.grid and not any(layout.offset) else None

    def cell(self, key: Any) -> tuple[int, ...]:
        """Where an element is in the container. The commonest keys are tried first."""
        shape = self._plain_shape
        if type(key) is int:
            if shape and len(shape) == 1 and 0 <= key < shape[0]:
                return (key,)
        elif key is None and shape == ():
            return ()
        elif type(key) is tuple and shape and len(key) == len(shape):
            for axis, at in enumerate(key):
                if type(at) is not int or not 0 <= at < shape[axis]:
                    break
            else:
                return key
        return self._translated(key)

    def _translated(self, key: Any) -> tuple[int, ...]:
        layout = self.snode.layout
        try:
            parts = () if key is None else key if isinstance(key, Iterable) else (key,)
            index = [operator.index(loaded(at)) for at in parts]
        except TypeError:
            raise TypeError(f"a field is indexed by integers, not by {key!r}. To slice it, use to_numpy().") from None
        if len(index) != len(layout.shape):
            how = f"{len(layout.shape)} indices" if layout.shape else f"the index None, as in {self.name}[None]"
            raise IndexError(f"the field {self.name!r} of shape {layout.shape} takes {how}, not {index}")
        plain = list(map(operator.sub, index, layout.offset))
        if not all(0 <= at < size for at, size in zip(plain, layout.shape, strict=True)):
            offset = f" with the offset {layout.offset}" if any(layout.offset) else ""
            raise IndexError(f"{self.name}{index} is out of bounds for the shape {layout.shape}{offset}")
        return tuple(map(operator.floordiv, plain, layout.span))

    # All elements

    @property
    def is_immediate(self) -> bool:
        """Whether NumPy does as well as a launch would, and without compiling."""
        layout = self.snode.layout
        is_plain = not layout.sparse_path and layout.grid == layout.shape
        return is_plain and not cfg.async_mode and not cfg.target.has_own_memory

    def array(self, writes: bool) -> np.ndarray:
        """The memory of a field that has no pointer above it."""
        name = self.snode.layout.name
        self._session.host_access((name,), writes)
        return self._session.arrays[name]

    @property
    def _corners(self) -> tuple[Any, ...]:
        return (*(slice(None, None, span) for span in self.snode.layout.span), ...)

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        """A copy, with zeros where the field is inactive. It starts at the field's offset."""
        self.require_python("to_numpy")
        layout = self.snode.layout
        array = self.snode.host.elements()
        if layout.grid != layout.shape:
            array, cells = np.zeros(layout.shape, layout.dtype), array
            array[self._corners] = cells
        return array if dtype is None else array.astype(resolved(dtype), copy=False)

    def from_numpy(self, arr: Any) -> None:
        """Set all elements, from an array of the field's shape. Only values other than +0 activate their cells."""
        self.require_python("from_numpy")
        layout, array = self.snode.layout, np.asarray(arr)
        if array.shape != layout.shape:
            raise ValueError(f"the field {self.name!r} has shape {layout.shape}, but the array has {array.shape}")
        if array.dtype.kind not in "biuf":
            raise TypeError(f"the field {self.name!r} holds real numbers, but the array holds {array.dtype}")
        if layout.grid != layout.shape:
            self._require_one_value_each(array)
        if layout.sparse_path:
            bulk.from_array(self.snode, np.ascontiguousarray(array, layout.dtype))
        else:
            np.copyto(self.array(writes=True), array[self._corners], casting="unsafe")

    def _require_one_value_each(self, array: np.ndarray) -> None:
        """An element that spans several coordinates takes the value at its first, so no other may be lost."""
        kept = array[self._corners]
        for axis, span in enumerate(self.snode.layout.span):
            kept = kept.repeat(span, axis)
        if not np.array_equal(np.where(array == 0, kept, array), kept, equal_nan=True):
            raise ValueError(
                f"each element of the field {self.name!r} spans {self.snode.layout.span} coordinates, but the array "
                "has several values for one. Give it at the first of them, and 0 or the same value at the others."
            )

    def fill(self, val: Any) -> None:
        """Set the active elements."""
        self.require_python("fill")
        number = np.empty(1, self.dtype.dtype)
        put(number.data, 0, loaded(val))
        if self.is_immediate:
            self.array(writes=True).fill(number[0])
            self._session.count_loop()
        else:
            bulk.fill(self.snode, number[0])


def placed(fields: list[Field], shape: Any, offset: Any) -> None:
    """Place the fields in a dense node of their own, if a shape is given."""
    if shape is None:
        if offset is not None:
            raise OffsetError("a field without a shape takes its offset in place()")
        return
    sizes = integers(shape, "the shape of a field")
    current_root().dense(indices(*range(len(sizes))), sizes).place(fields, offset=offset)


def field(dtype: Any, shape: Any = None, offset: Any = None, needs_grad: bool = False, name: str = "") -> ScalarField:
    """A field of zeros. Without a shape, it must then be placed in a node."""
    if hasattr(dtype, "field"):  # a vector or matrix type
        made: ScalarField = dtype.field(shape, offset=offset, needs_grad=needs_grad, name=name)
        return made
    new = ScalarField(dtype, name or guessed_name())
    placed([new, new.grad] if needs_grad else [new], shape, offset)
    return new
