"""Checks a call in full, and brings its arguments into the form that the generated code expects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from codegen.expr import DType
from dataflow.compiler.ir.nodes import Container, user_name
from dataflow.errors import ArgumentError, InvalidSDFGError, MissingArgumentError
from dataflow.runtime import conversions, layouts
from dataflow.runtime.layouts import Ints
from dataflow.runtime.sizes import Sizes

Viewer = Callable[[str, Any], np.ndarray]
"""From the name and the value of an argument to an array over its memory."""


@dataclass(frozen=True)
class Signature:
    name: str
    containers: tuple[Container, ...]
    symbols: Mapping[str, DType]
    """Those that the program uses."""
    positional: tuple[str, ...]
    written: frozenset[str]
    constants: Mapping[str, Any]
    """Symbols that were fixed when compiling, and may still be passed with that value."""
    unused: frozenset[str]
    """Symbols that are declared, and may be passed, but that nothing reads."""
    fixed: frozenset[str] = frozenset()
    """The containers that were bound once, and that no call passes."""
    returned: tuple[str, ...] = ()
    """The results, in order. One that is not among the containers is allocated by the run itself."""
    overwritten: frozenset[str] = frozenset()
    """The results that need not start as zeros."""

    def __post_init__(self) -> None:
        if len(set(self.positional)) < len(self.positional):
            raise InvalidSDFGError(f"the arg_names of graph {self.name!r} repeat a name: {', '.join(self.positional)}")
        for name in sorted(self.size_symbols):
            if name not in self.symbols or self.symbols[name].kind not in "iu":
                raise InvalidSDFGError(
                    f"the layout of an argument of graph {self.name!r} depends on {user_name(name)!r}, which is not "
                    "an integer symbol. Declare it with add_symbol, and an integer type."
                )

    @cached_property
    def passed(self) -> tuple[Container, ...]:
        """The containers that each call has its own memory for."""
        return tuple(container for container in self.containers if container.name not in self.fixed)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """What each call gives the generated code."""
        return *(container.name for container in self.passed), *self.symbols

    @cached_property
    def names(self) -> tuple[str, ...]:
        """All that a call may pass, the positional ones first."""
        return tuple(dict.fromkeys((*self.positional, *self.parameters, *sorted(self.unused), *self.constants)))

    @cached_property
    def size_symbols(self) -> frozenset[str]:
        return layout_symbols(self.passed)


def layout_symbols(containers: Iterable[Container]) -> frozenset[str]:
    return frozenset().union(*(value.symbols for c in containers for value in (*c.shape, *c.strides)))


class Call(NamedTuple):
    given: dict[str, Any]
    values: dict[str, Any]
    """What the generated code gets: an `np.int64` for an integer symbol, and an array for anything else."""
    in_place: set[str]
    """The arguments whose own memory it gets."""
    originals: dict[str, np.ndarray]
    """The caller's arrays that a copy stands in for."""


class Examined(NamedTuple):
    given: dict[str, Any]
    arrays: dict[str, np.ndarray]
    declared: dict[str, tuple[Ints, Ints]]
    """The shape and the strides that the code expects of each container."""
    symbols: dict[str, Any]
    """An `np.int64` for an integer, and an array for any other."""
    overlapped: set[str]
    """The inputs that share memory with an output."""


def examined(
    signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any], as_view: Viewer = conversions.as_view
) -> Examined:
    """Raises `ArgumentError` unless the arguments fit. Reads no element of what `as_view` gives, and writes none."""
    given = _by_name(signature, args, kwargs)
    present = [container for container in signature.passed if container.name in given]
    arrays = {c.name: _as_array(c, given[c.name], c.name in signature.written, as_view) for c in present}
    sizes = Sizes(signature.name, signature.symbols, given, [(c, arrays[c.name]) for c in present])
    declared = {c.name: sizes.checked_layout(c, arrays.get(c.name)) for c in signature.passed}
    symbols = {
        name: np.int64(sizes.values[name]) if name in sizes.values else conversions.as_number(name, given[name], dtype)
        for name, dtype in signature.symbols.items()
    }
    return Examined(given, arrays, declared, symbols, _overlapped_inputs(arrays, signature.written))


def bind(signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """Examines a call, and makes the copies and the results that it needs."""
    given, arrays, declared, symbols, overlapped = examined(signature, args, kwargs)
    call = Call(given, symbols, set(), {})
    for container in signature.passed:
        name, array = container.name, arrays.get(container.name)
        shape, strides = declared[name]
        if array is None:
            call.values[name] = allocated(container, shape, strides, name not in signature.overwritten)
        elif name in overlapped or not layouts.has_strides(array, strides):
            call.values[name], call.originals[name] = allocated(container, shape, strides, False), array
            call.values[name][...] = array
        else:
            call.values[name] = array
            if not conversions.is_number(given[name]):
                call.in_place.add(name)
    return call


def _by_name(signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    program, positional = signature.name, signature.positional
    if len(args) > len(positional):
        raise ArgumentError(
            f"{program} takes {len(positional)} positional arguments ({', '.join(positional)}), not {len(args)}"
        )
    given = dict(zip(positional, args, strict=False))
    for name, value in kwargs.items():
        if name in given:
            raise ArgumentError(f"{program} got the argument {name!r} twice, by position and by keyword")
        if name not in signature.names:
            takes = ", ".join(signature.parameters) or "nothing"
            raise MissingArgumentError(f"{program} has no argument {name!r}. It takes: {takes}.")
        given[name] = value
    for name, fixed in signature.constants.items():
        if name in given and not np.array_equal(given[name], fixed):
            raise ArgumentError(f"the argument {name!r} is {given[name]!r}, but was fixed at {fixed!r} when compiling")
    left_out = (name for name in signature.parameters if name not in given)
    if missing := [name for name in left_out if name not in signature.returned and name not in signature.size_symbols]:
        raise MissingArgumentError(f"{program} is missing the argument {', '.join(map(repr, missing))}")
    return given


def _as_array(container: Container, value: Any, written: bool, as_view: Viewer) -> np.ndarray:
    name, dtype = container.name, container.dtype
    if container.kind == "scalar" and conversions.is_number(value):
        if written:
            raise ArgumentError(
                f"the scalar {name!r} is written, so a number cannot hold the result. Pass np.zeros(1, np.{dtype})."
            )
        return conversions.as_number(name, value, dtype).reshape([1] * len(container.shape))
    array = as_view(name, value)
    if array.dtype != dtype and array.dtype != dtype.newbyteorder():
        raise ArgumentError(
            f"the argument {name!r} has dtype {array.dtype}, but {dtype} is declared. Convert it with astype."
        )
    if array.ndim == 0 and container.shape == (1,):
        array = array.reshape(1)
    if array.ndim != len(container.shape):
        raise ArgumentError(
            f"the argument {name!r} has {array.ndim} dimensions, shape {array.shape}, "
            f"but the shape {container.shape} is declared"
        )
    if written and conversions.is_read_only(array):
        raise ArgumentError(f"the argument {name!r} is an output, but is read-only. Pass a writable array.")
    if written and layouts.overlaps_itself(array):
        raise ArgumentError(f"the argument {name!r} is an output, but its elements overlap one another. Pass a copy.")
    return array


def allocated(container: Container, shape: tuple[int, ...], strides: tuple[int, ...], zeroed: bool) -> np.ndarray:
    try:
        array = layouts.allocator(shape, strides, container.dtype, zeroed)()
    except (ValueError, OverflowError, MemoryError):
        raise MemoryError(f"there is not enough memory for the array {container.name!r} of shape {shape}") from None
    if layouts.overlaps_itself(array):
        raise ArgumentError(
            f"the strides {strides} declared for {container.name!r} cannot hold an array of shape {shape}"
        )
    return array


def _overlapped_inputs(arrays: Mapping[str, np.ndarray], written: frozenset[str]) -> set[str]:
    """The inputs that share memory with an output, and so are copied first."""
    inputs = set()
    for (a, left), (b, right) in combinations(arrays.items(), 2):
        if (a in written or b in written) and layouts.share_memory(left, right):
            if a in written and b in written:
                raise ArgumentError(f"the outputs {a!r} and {b!r} overlap in memory. Pass separate arrays.")
            inputs.add(b if a in written else a)
    return inputs
