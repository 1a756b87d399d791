"""Emits a draw from a generator: by one of the samplers of `codegen.draws`, or by a call into Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen import callbacks, draws
from codegen.expr import BOOL, FLOAT64, INT64
from codegen.streams import FAMILIES
from dataflow.compiler.algebra import ONE, ZERO, multiplied
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Typed, converted
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, View, copied, empty
from dataflow.numpy_frontend.core.builder import Shape
from dataflow.numpy_frontend.core.mixed import as_dtype, fits, is_scalar, options_of
from dataflow.numpy_frontend.core.values import Held
from dataflow.numpy_frontend.library.callees import in_memory, operand
from dataflow.numpy_frontend.operations.elementwise import as_array, assign
from dataflow.numpy_frontend.operations.shapes import flat_position, require_addressable
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.expected import AnArray
from dataflow.numpy_frontend.python.outside import leave_to_python


@dataclass(frozen=True)
class Draw:
    """One call of a generator's method."""

    b: JoiningBuilder
    generator: Held
    kind: type
    method: str
    name: str
    """The callee, as the user wrote it."""

    @property
    def family(self) -> str:
        return FAMILIES[self.kind]

    def can_sample(self, sampler: str, values: Sequence[Any]) -> bool:
        """Whether the family has that sampler, and these are numbers of the kinds that it takes."""
        letters = draws.samplers().get(f"{self.family}_{sampler}")
        return letters is not None and len(letters) == len(values) and all(map(_suits, letters, values))

    def sample(self, sampler: str, shape: Shape, *values: Any) -> View:
        """A new array of draws, made row by row."""
        dtype = draws.result_dtype(f"{self.family}_{sampler}")
        require_addressable(self.b, shape, dtype.itemsize)
        out = empty(self.b, dtype, (multiplied(shape),), name="draws")
        self._emit(sampler, out, values)
        return out if len(shape) == 1 else out.remapped(shape, lambda index: (flat_position(index, shape),))

    def sample_one(self, sampler: str, *values: Any) -> Typed:
        return self.sample(sampler, (ONE,), *values).at((ZERO,))

    def shuffle(self, vector: View) -> None:
        if not vector.writable:
            raise ValueError("array is read-only")
        items = in_memory(self.b, vector)
        self._emit("shuffle", items, [vector.dtype.itemsize])
        assign(self.b, vector, items)

    def shuffle_list(self, items: Any) -> None:
        """Its items move as those of an array of its length would."""
        leave_to_python(self.b, items)
        self.b.call(_rearrange, items, self.permutation(self.b.call(len, items)))

    def permutation(self, count: Any) -> View:
        self.shuffle(order := copied(self.b, self.b.call(np.arange, count, dtype=INT64)))
        return order

    def item(self, items: Any, position: Any) -> Any:
        return self.b.call(_item, items, position)

    def in_python(self, args: Sequence[Any], kwargs: dict[str, Any], returns: Any, writes: Sequence[Any] = ()) -> Any:
        method, given = getattr(self.kind, self.method), [self.generator, *args]
        return call_python(self.b, method, given, kwargs, returns, name=self.name, pure=True, writes=writes)

    def _emit(self, sampler: str, out: View, values: Sequence[Any]) -> None:
        b, is_shuffle, sampler = self.b, sampler == "shuffle", f"{self.family}_{sampler}"
        given = zip(f"q{draws.samplers()[sampler]}", (self.generator.slot, *values), strict=True)
        slot, *parameters = (_in_memory_as(b, letter, value) for letter, value in given)
        operands = (operand(slot), operand(out, reads=is_shuffle, writes=True), *map(operand, parameters))
        callee = ir.Callee(f"{__name__}:declined", (("sampler", sampler),), routine=f"draw_{sampler}")
        if is_shuffle or not b.catchers:
            b.emit(ir.Call(callee, operands, has_outside_effects=True))
            return
        # A `try` only catches what `call_python` raises, so here that must be the one to draw instead.
        flag, callee = _in_memory_as(b, "q", 0), callee._replace(function=f"{__name__}:note_declined", keywords=())
        b.emit(ir.Call(callee, (*operands, operand(flag, writes=True)), has_outside_effects=True))
        with b.when(converted(flag.at(()), BOOL)):
            args = sampler, self.generator, out.size, *(copied(b, one) for one in parameters)
            out.fill(call_python(b, _drawn, args, None, AnArray(out.dtype, out.shape), name="", pure=True).at)


def declined(slot: np.ndarray, out: np.ndarray, *parameters: np.ndarray, sampler: str) -> None:
    """What compiled code calls where a sampler declines, and the interpreter always."""
    draws.in_python(sampler, callbacks.slots.get()[slot.item()], out, *map(_as_value, parameters))


def note_declined(*operands: np.ndarray) -> None:
    operands[-1][()] = 1


def _drawn(sampler: str, generator: Any, count: int, *parameters: np.ndarray) -> np.ndarray:
    out = np.empty(count, draws.result_dtype(sampler))
    draws.in_python(sampler, generator, out, *map(_as_value, parameters))
    return out


def _as_value(parameter: np.ndarray) -> Any:
    return parameter if parameter.ndim else parameter.item()


def is_single(value: Any) -> bool:
    """Whether NumPy takes it for one number."""
    return is_scalar(value) or (isinstance(value, Array) and not value.ndim)


def _suits(letter: str, value: Any) -> bool:
    if not is_single(value) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return False
    options = options_of(value)
    if letter == "q":
        return all(one.dtype.kind in "iub" and fits(one, INT64) for one in options)
    return all(one.dtype.kind != "c" for one in options)


def _in_memory_as(b: JoiningBuilder, letter: str, value: Any) -> View:
    if letter == "v":
        return in_memory(b, as_array(b, value, FLOAT64))
    place = empty(b, INT64 if letter == "q" else FLOAT64, (), name="parameter")
    place.put((), Typed(as_dtype(value, place.dtype)))
    return place


# These are compiled as the user's code is, so they take any sequence that it can index.


def _item(items: Any, position: int) -> Any:
    return items[position]


def _rearrange(items: Any, order: np.ndarray) -> None:
    """`items[:] = [items[at] for at in order]`, by swaps, so that it needs no second list."""
    at = 0  # not from a range, whose loop might be unrolled before the list turns out to live in an array
    for source in order:
        while source < at:  # that item has been swapped away
            source = order[source]
        items[at], items[source] = items[source], items[at]
        at += 1  # noqa: SIM113
