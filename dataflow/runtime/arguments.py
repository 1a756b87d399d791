"""Checks a call in full, and brings its arguments into the form that the generated code expects."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from codegen.expr import DType
from dataflow.errors import ArgumentError, MissingArgumentError
from dataflow.ir.nodes import Container
from dataflow.runtime.sizes import Equation, infer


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

    @property
    def returned(self) -> list[str]:
        names = [c.name for c in self.containers if c.name == "__return" or c.name.startswith("__return_")]
        return sorted(names, key=lambda name: (len(name), name))

    @property
    def size_symbols(self) -> frozenset[str]:
        return frozenset().union(*(value.symbols for c in self.containers for value in (*c.shape, *c.strides)))


@dataclass
class Call:
    given: dict[str, Any]
    values: dict[str, Any] = field(default_factory=dict)
    """What the generated code gets: an array for each container and each symbol that is not an integer."""
    originals: dict[str, np.ndarray] = field(default_factory=dict)
    """The caller's arrays that a copy stands in for."""


def bind(signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    call = Call(_by_name(signature, args, kwargs))
    arrays = {
        c.name: _as_array(c, call.given[c.name], c.name in signature.written)
        for c in signature.containers
        if c.name in call.given
    }
    sizes = _sizes(signature, call.given, arrays)
    for name, dtype in signature.symbols.items():
        call.values[name] = sizes[name] if dtype.kind in "iu" else _as_number(name, call.given[name], dtype)
    for container in signature.containers:
        shape, strides = (
            tuple(value.evaluate(sizes) for value in part) for part in (container.shape, container.strides)
        )
        array = arrays.get(container.name)
        if array is None or not _has_layout(array, strides):
            call.values[container.name] = _laid_out(container, shape, strides, array)
            call.originals |= {} if array is None else {container.name: array}
        else:
            call.values[container.name] = array
    for name in _overlapped_inputs(arrays, signature.written) - call.originals.keys():
        container, array = next(c for c in signature.containers if c.name == name), arrays[name]
        call.values[name] = _laid_out(
            container, array.shape, tuple(s.evaluate(sizes) for s in container.strides), array
        )
        call.originals[name] = array
    return call


def _by_name(signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    if len(args) > len(signature.positional):
        raise ArgumentError(
            f"{signature.name} takes {len(signature.positional)} positional arguments ({', '.join(signature.positional)}), not {len(args)}"
        )
    given = dict(zip(signature.positional, args, strict=False))
    known = [*(container.name for container in signature.containers), *signature.symbols]
    for name, value in kwargs.items():
        if name in given:
            raise ArgumentError(f"{signature.name} got the argument {name!r} twice, by position and by keyword")
        if name not in known and name not in signature.unused and name not in signature.constants:
            raise MissingArgumentError(f"{signature.name} has no argument {name!r}. It takes: {', '.join(known)}.")
        given[name] = value
    for name in given.keys() & signature.constants.keys():
        if not np.array_equal(given[name], signature.constants[name]):
            raise ArgumentError(
                f"the argument {name!r} is {given[name]!r}, but was fixed at {signature.constants[name]!r} when compiling"
            )
    optional = {*signature.returned, *signature.size_symbols}
    if missing := [name for name in known if name not in given and name not in optional]:
        raise MissingArgumentError(f"{signature.name} is missing the argument {', '.join(map(repr, missing))}")
    return given


def _as_number(name: str, value: Any, dtype: DType) -> np.ndarray:
    """A 0-d array with the same value. Only rounding a float is allowed to change it."""
    number = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    if not isinstance(number, numbers.Complex) or (dtype.kind != "c" and not isinstance(number, numbers.Real)):
        raise ArgumentError(f"the argument {name!r} must be a number of type {dtype}, not {type(value).__name__}")
    if dtype.kind in "iub":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if number != number or abs(number) == np.inf or number != int(number):  # type: ignore[call-overload]
            raise ArgumentError(f"the argument {name!r} must be an integer, not {value!r}")
        if not least <= (number := int(number)) <= most:  # type: ignore[call-overload]
            raise ArgumentError(f"the argument {name!r} is {number}, which overflows its type {dtype}")
    try:
        with np.errstate(over="ignore"):
            return np.array(number, dtype)
    except OverflowError:
        raise ArgumentError(f"the argument {name!r} overflows its type {dtype}") from None


def _as_array(container: Container, value: Any, written: bool) -> np.ndarray:
    name = container.name
    if isinstance(value, numbers.Number | np.generic) and container.kind == "scalar":
        if written:
            raise ArgumentError(
                f"the scalar {name!r} is written, so a number cannot hold the result. Pass np.zeros(1, np.{container.dtype})."
            )
        return _as_number(name, value, container.dtype).reshape(1)
    array = _view_of(name, value)
    if array.dtype.newbyteorder("=") != container.dtype:
        raise ArgumentError(
            f"the argument {name!r} has dtype {array.dtype}, but {container.dtype} is declared. Convert it with astype."
        )
    if array.ndim == 0 and container.shape == (1,):
        array = array.reshape(1)
    if array.ndim != len(container.shape):
        raise ArgumentError(
            f"the argument {name!r} has {array.ndim} dimensions, shape {array.shape}, but the shape {container.shape} is declared"
        )
    if written and not array.flags.writeable:
        raise ArgumentError(f"the argument {name!r} is an output, but is read-only. Pass a writable array.")
    if written and _overlaps_itself(array):
        raise ArgumentError(f"the argument {name!r} is an output, but its elements overlap one another. Pass a copy.")
    return array


def _view_of(name: str, value: Any) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray if "numpy.ma" in sys.modules else ()):
        raise ArgumentError(
            f"the argument {name!r} is a masked array, whose mask would be ignored. Pass .filled() or .data."
        )
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        cause = f" ({error})" if hasattr(value, "__dlpack__") else ""
        raise ArgumentError(
            f"the argument {name!r} must be an array in main memory, not {type(value).__name__}{cause}. "
            "Pass a NumPy array, or anything with the buffer protocol or DLPack."
        ) from None


def _overlaps_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for stride, size in sorted(
        (abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1
    ):
        if stride < reach and array.size:
            offsets = sum(
                np.ix_(*(np.arange(size) * stride for size, stride in zip(array.shape, array.strides, strict=True)))
            )
            return stride == 0 or bool((np.diff(np.sort(offsets, axis=None)) < array.itemsize).any())
        reach += stride * (size - 1)
    return False


def _sizes(signature: Signature, given: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    integers = {name: dtype for name, dtype in signature.symbols.items() if dtype.kind in "iu"}
    values = {name: int(_as_number(name, given[name], dtype)) for name, dtype in integers.items() if name in given}
    sources = {name: f"the argument {name!r}" for name in values}
    present = [(container, arrays[container.name]) for container in signature.containers if container.name in arrays]
    shapes = [
        Equation(size, actual, f"the shape of {c.name!r}")
        for c, a in present
        for size, actual in zip(c.shape, a.shape, strict=True)
    ]
    infer(shapes, values, sources)
    infer([*shapes, *(equation for c, a in present for equation in _stride_equations(c, a))], values, sources)
    if missing := [name for name in integers if name not in values]:
        raise MissingArgumentError(
            f"{signature.name} is missing the argument {missing[0]!r}, which the shapes do not determine"
        )
    for name, dtype in integers.items():
        if not np.iinfo(dtype).min <= values[name] <= min(np.iinfo(dtype).max, 2**63 - 1):
            raise ArgumentError(f"{name!r} is {values[name]}, from {sources[name]}, which overflows its type {dtype}")
    for container in signature.containers:
        symbols = sorted(frozenset().union(*(size.symbols for size in (*container.shape, *container.strides))))
        reasons = "".join(f", with {name} = {values[name]} from {sources[name]}" for name in symbols)
        try:
            shape, _ = (
                tuple(value.evaluate(values) for value in part) for part in (container.shape, container.strides)
            )
        except (ZeroDivisionError, ValueError) as error:
            raise ArgumentError(f"the layout of {container.name!r} cannot be computed{reasons}: {error}") from None
        if any(size < 0 for size in shape):
            raise ArgumentError(f"the array {container.name!r} would have the negative size {shape}{reasons}")
        if container.name in arrays and arrays[container.name].shape != shape:
            expected = f"{container.shape} = {shape}" if symbols else shape
            raise ArgumentError(
                f"the argument {container.name!r} has shape {arrays[container.name].shape}, but {expected} is expected{reasons}"
            )
    return values


def _stride_equations(container: Container, array: np.ndarray) -> list[Equation]:
    """Free strides take the array's own where the code can use those, and otherwise those of a packed copy."""
    strides = [stride // array.itemsize for stride in array.strides]
    fixed = all(
        declared.value in (None, actual) or size < 2
        for declared, actual, size in zip(container.strides, strides, array.shape, strict=True)
    )
    if not fixed or not array.flags.aligned or any(s <= 0 or s % array.itemsize for s in array.strides):
        order = range(array.ndim) if container.strides[0] == 1 else reversed(range(array.ndim))
        reach = 1
        for axis in order:
            strides[axis], reach = reach, reach * max(1, array.shape[axis])
    source = f"the strides of {container.name!r}"
    return [Equation(declared, actual, source) for declared, actual in zip(container.strides, strides, strict=True)]


def _has_layout(array: np.ndarray, strides: tuple[int, ...]) -> bool:
    matches = (
        size == 1 or actual == stride * array.itemsize
        for size, actual, stride in zip(array.shape, array.strides, strides, strict=True)
    )
    return array.dtype.isnative and (array.size == 0 or (array.flags.aligned and all(matches)))


def _laid_out(
    container: Container, shape: tuple[int, ...], strides: tuple[int, ...], content: np.ndarray | None
) -> np.ndarray:
    """A new array with the declared strides."""
    if container.is_contiguous or 0 in shape:
        array = np.zeros(shape, container.dtype)
    else:
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        memory = np.zeros(sum(map(abs, reaches)) + 1, container.dtype)
        array = as_strided(
            memory[-sum(min(0, reach) for reach in reaches) :], shape, [s * memory.itemsize for s in strides]
        )
        if _overlaps_itself(array):
            raise ArgumentError(
                f"the strides {strides} declared for {container.name!r} cannot hold an array of shape {shape}"
            )
    if content is not None:
        array[...] = content
    return array


def _overlapped_inputs(arrays: Mapping[str, np.ndarray], written: frozenset[str]) -> set[str]:
    """The inputs that share memory with an output, and so are copied first."""
    inputs = set()
    for (a, left), (b, right) in combinations(arrays.items(), 2):
        if (a in written or b in written) and np.may_share_memory(left, right) and _share_memory(left, right):
            if a in written and b in written:
                raise ArgumentError(f"the outputs {a!r} and {b!r} overlap in memory. Pass separate arrays.")
            inputs.add(b if a in written else a)
    return inputs


def _share_memory(left: np.ndarray, right: np.ndarray) -> bool:
    try:
        return bool(np.shares_memory(left, right, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
