"""Runs the IR in plain Python and records each access. It is the judge of every pass and of the generated C.

It shares nothing with them: arithmetic is NumPy's, maps run in order, and each access is checked where it happens.
Nor does it trust what they claim. Memory that is said to need no zeros is poisoned, and a map that is said to be
`disjoint`, or fit for threads, is watched for races. A call is held to the boxes that it declares.
"""

import ctypes
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from operator import eq, ge, gt, le, lt, ne
from pkgutil import resolve_name
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from codegen.callbacks import slots
from codegen.expr import COMPARISONS, Const, DType, Expr, Op, Var, convert
from dataflow.compiler.algebra import Poly
from dataflow.compiler.algebra.regions import iterations
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.ir.races import Division, RaceDetector
from dataflow.compiler.ir.results import result_name
from dataflow.compiler.ir.traversal import allocated_in, axes_of, deep_recursion, shared_in, symbols_in
from dataflow.errors import located

_LENGTH_PREFIX = re.compile(r"%%|%[-+ #.\d]*ll")
_EXACT_COMPARISONS = dict(zip(COMPARISONS, (lt, le, gt, ge, eq, ne), strict=True))


class FalseClaimError(Exception):
    """A pass has claimed something that the run shows to be false."""


class _Poison:
    """The value of memory that nothing has written. It may be computed with and kept, but may not decide anything."""

    def __bool__(self) -> NoReturn:
        raise FalseClaimError("a value is used that nothing has written, in memory that was said to need no zeros")

    __int__ = item = __bool__


_POISON = _Poison()


def _garbage(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """Memory that is poisoned, filled so that whoever is handed it sees no zeros."""
    return np.full(math.prod(shape) * dtype.itemsize, 0x7B, np.uint8).view(dtype).reshape(shape)


def _view_of(owner: np.ndarray, like: ir.Passed, start: int, layout: tuple[int, ...]) -> np.ndarray:
    """The layout has the shape, then the strides."""
    if (start, layout, like.dtype, like.writable) == (0, (*owner.shape, *owner.strides), owner.dtype, True):
        return owner
    interface = {
        "data": (owner.ctypes.data + start, not (like.writable and owner.flags.writeable)),
        "typestr": np.dtype(like.dtype).str, "shape": layout[: like.rank], "strides": layout[like.rank :], "version": 3,
    }  # fmt: skip
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


class Access(NamedTuple):
    container: str
    index: tuple[int, ...]  # type: ignore[assignment]
    writes: bool


@dataclass
class Trace:
    """What a run did."""

    accesses: list[Access] = field(default_factory=list)
    printed: str = ""
    results: dict[str, np.ndarray] = field(default_factory=dict)
    """Those that the run allocated, by the name of the result."""


def interpret(
    program: ir.Program,
    arrays: Mapping[str, np.ndarray],
    symbols: Mapping[str, Any],
    threaded: Mapping[int, Division] = MappingProxyType({}),
    overwritten: Iterable[str] = (),
) -> Trace:
    """Run a program on arrays of the declared shapes, changing them in place.

    Two more claims may be put to the test: that the maps with these `id`s can be `threaded`, and that some arguments
    are `overwritten` in full before they are read.
    """
    machine = _Machine(program, arrays, symbols, threaded)
    machine.poisoned = {name: np.ones(arrays[name].shape, bool) for name in overwritten}
    with np.errstate(all="ignore"), deep_recursion():
        machine.run(program.body)
    for name in arrays.keys() & machine.poisoned.keys():
        if machine.poisoned[name].any():
            raise FalseClaimError(f"the argument {name!r} is left with a value that nothing has written")
    return machine.trace


def _special(function: Callable[[float], float]) -> Callable[[Any], float]:
    def without_raising(value: Any) -> float:
        try:
            return function(float(value))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.inf if function is math.lgamma else math.copysign(math.inf, value) if value == 0 else math.nan

    return without_raising


def _apply(address: int, *operands: Any) -> Any:
    types = [np.ctypeslib.as_ctypes_type(np.result_type(operand)) for operand in operands]
    return ctypes.CFUNCTYPE(ctypes.c_double, *types)(int(address))(*operands)


_NOT_UFUNCS: dict[str, Callable[..., Any]] = {
    "apply": _apply,
    "cast": lambda value: value,
    "rounded": lambda value: value,
    "complex": complex,
    "bits": lambda value: value.view(f"u{value.itemsize}"),
    "from_bits": lambda value: value.view(f"f{value.itemsize}"),
    **{name: _special(getattr(math, name)) for name in ("erf", "erfc", "gamma", "lgamma")},
}


class _Machine:
    def __init__(
        self,
        program: ir.Program,
        arrays: Mapping[str, np.ndarray],
        symbols: Mapping[str, Any],
        threaded: Mapping[int, Division],
    ) -> None:
        self.values: dict[str, Any] = {
            name: int(symbols[name]) if dtype.kind in "iu" else dtype.type(symbols[name])
            for name, dtype in program.symbols
        }
        self.containers = {container.name: container for container in program.arguments}
        self.memory: dict[str, Any] = dict(arrays)
        self.poisoned: dict[str, np.ndarray] = {}
        """Which elements hold poison, for each container in which some may."""
        self.threaded = threaded
        self.detectors: list[RaceDetector] = []
        self.trace = Trace()
        self.shared, self.outer_errors = shared_in(program.body), np.geterr()

    def integers(self, values: tuple[Poly, ...]) -> tuple[int, ...]:
        return tuple([value.evaluate(self.values) for value in values])

    def evaluate(self, value: Expr) -> Any:
        match value:
            case Const(number, dtype):
                return dtype.type(number)
            case Var(name):
                return self.values[name]
            case ir.ThreadCount():
                return np.int64(3)
            case ir.Index(index):
                if any(self.values.get(name) is _POISON for name in index.symbols):
                    return _POISON
                return np.int64((index.evaluate(self.values) + 2**63) % 2**64 - 2**63)
            case Op(name, args):
                operands = [self.evaluate(arg) for arg in args]
                if name == "where" and operands[0] is not _POISON:
                    return operands[1] if operands[0] else operands[2]
                if any(operand is _POISON for operand in operands):
                    deciding = {"logical_and": np.False_, "logical_or": np.True_}.get(name)
                    return deciding if any(operand is deciding for operand in operands) else _POISON
                return self.operation(value, operands)
        raise TypeError(f"cannot evaluate {value!r}")

    def operation(self, value: Op, operands: list[Any]) -> Any:
        """Symbolic integers are compared exactly, however large they are."""
        if value.name in COMPARISONS:
            left, right = map(as_index, value.args)
            if left is not None and right is not None:
                return np.bool_(_EXACT_COMPARISONS[value.name](*self.integers((left, right))))
        return convert((_NOT_UFUNCS.get(value.name) or getattr(np, value.name))(*operands), value.dtype)

    def locate(self, element: ir.Element, kind: str | Expr | None) -> tuple[str, tuple[int, ...]]:
        """The container and the index behind any views. The kind is as `RaceDetector` takes it."""
        name, index = element.container, self.integers(element.index)
        while True:
            shape, memory = self.integers(self.containers[name].shape), self.memory[name]
            if not all(0 <= at < size for at, size in zip(index, shape, strict=True)):
                raise IndexError(f"{element.origin.what}: {name}{list(index)} is outside the shape {shape}")
            if not isinstance(memory, ir.View):
                break
            self.values.update((ir.view_axis(axis), at) for axis, at in enumerate(index))
            name, index = memory.target.container, self.integers(memory.target.index)
            for at, span in zip(index, memory.window, strict=False):
                low, high, _, _ = self.integers(span.extent)
                if not low <= at <= high:
                    raise IndexError(f"{element.origin.what}: {name}{list(index)} is outside the window")
        if self.containers[name].kind != "cell":
            self.trace.accesses.append(Access(name, index, kind is not None))
        for detector in self.detectors:
            if race := detector.race_on(name, index, kind):
                raise FalseClaimError(race)
        return name, index

    def read(self, name: str, index: tuple[int, ...]) -> Any:
        return _POISON if name in self.poisoned and self.poisoned[name][index] else self.memory[name][index]

    def store(self, store: ir.Store) -> None:
        kind = store.reduction or ("store" if symbols_in(store.value) else store.value)
        name, index = self.locate(store.target, kind)
        new, old = self.evaluate(store.value), self.read(name, index)
        new = new if new is _POISON else convert(new, self.containers[name].dtype)
        if isinstance(old, deque):
            old.append(new)
            return
        if store.reduction:
            new = _POISON if old is _POISON or new is _POISON else getattr(np, store.reduction)(old, new)
        self.write(name, index, new)

    def write(self, name: str, index: tuple[int, ...], new: Any) -> None:
        if new is not _POISON:
            self.memory[name][index] = new
        if new is _POISON or name in self.poisoned:
            self.poisoned.setdefault(name, np.zeros(self.memory[name].shape, bool))[index] = new is _POISON

    def fail(self, fault: ir.Fault) -> NoReturn:
        parts = (part if isinstance(part, str) else str(part.evaluate(self.values)) for part in fault.message)
        raise fault.exception(located(fault.origin.place, "".join(parts)))

    def box(self, operand: ir.Access) -> list[tuple[str, tuple[int, ...]]]:
        """Accesses the elements of a call's operand, row by row."""
        kind = "store" if operand.writes else None
        return [self.locate(operand.element, kind) for _ in iterations(operand.axes, self.values)]

    def call(self, call: ir.Call) -> None:
        """The callee gets copies of its boxes, so it sees and changes only what it has declared."""
        if call.callee.source is not None:
            raise NotImplementedError(f"{call.callee.function} is written in C, which the interpreter cannot run")
        if call.callee.python is not None:
            self.call_python(call, call.callee.python)
            return
        boxes, arrays = [self.box(operand) for operand in call.operands], []
        for operand, box in zip(call.operands, boxes, strict=True):
            array = _garbage(self.integers(operand.shape), self.containers[operand.element.container].dtype)
            if operand.reads:
                array.reshape(-1)[:] = [self.read(*place).item() for place in box]
            array.flags.writeable = operand.writes
            arrays.append(array)
        originals = [array.copy() for array in arrays]
        if resolve_name(call.callee.function)(*arrays, **dict(call.callee.keywords)) is False and call.fault:
            self.fail(call.fault)
        for operand, box, array, original in zip(call.operands, boxes, arrays, originals, strict=True):
            may_overlap = call.has_outside_effects and operand.reads  # so only what has changed is written back
            for place, new, old in zip(box, array.flat, original.flat, strict=True) if operand.writes else ():
                if not may_overlap or new.tobytes() != old.tobytes():
                    self.write(*place, new)

    def call_python(self, call: ir.Call, python: ir.PythonCall) -> None:
        """Python gets the memory itself, since it may keep it."""
        objects, values = slots.get(), map(self.evaluate, call.values)
        names = [operand.element.container for operand in call.operands]

        def argument(one: ir.Passed) -> Any:
            if one.kind != "array":
                return (
                    objects[one.at]
                    if one.kind == "object"
                    else next(values).item()
                    if one.kind == "number"
                    else next(values)
                )
            start, *layout = map(int, islice(values, 1 + 2 * one.rank))
            return _view_of(self.memory[names[one.at]], one, start, tuple(layout))

        function, *arguments = map(argument, python.arguments)
        for name, operand in zip(names, call.operands, strict=True):
            if operand.writes:
                self.poisoned.pop(name, None)
        with np.errstate(**self.outer_errors):
            returned = function(*arguments)
        for one, result in zip(python.results, returned if len(python.results) > 1 else [returned], strict=False):
            if one.kind == "object":
                objects[one.at] = result
            else:
                self.memory[names[one.at]][()] = result

    def expansion(self, call: ir.Call) -> None:
        """What the call says that it overwrites is poisoned first."""
        declared = {place: operand for operand in call.operands for place in self.box(operand)}
        for place in (place for place, operand in declared.items() if not operand.reads):
            self.write(*place, _POISON)
        start = len(self.trace.accesses)
        self.run(call.body)
        private = allocated_in(call.body)
        for name, index, writes in self.trace.accesses[start:]:
            if name not in private and ((name, index) not in declared or writes > declared[name, index].writes):
                verb = "writes" if writes else "reads"
                raise FalseClaimError(f"{call.callee.function} {verb} {name}{list(index)}, but has not declared that")

    def iterate(self, loop: ir.Map | ir.Loop) -> str | None:
        own = []
        if isinstance(loop, ir.Map):
            claims = self.threaded.get(id(loop)), Division(0, tuple(range(len(loop.axes)))) if loop.disjoint else None
            own = [RaceDetector(loop, claim) for claim in claims if claim is not None]
        outer, self.detectors, label = self.detectors, self.detectors + own, None
        for _ in iterations(axes := axes_of(loop), self.values):
            for detector in own:
                detector.start_iteration(tuple(self.values[name] for name, _ in axes))
            if (label := self.run(loop.body)) is not None:
                break
        self.detectors = outer
        return label

    def run(self, block: ir.Block) -> str | None:
        """Returns the label that the block was left for, if it was."""
        for statement in block:
            if (label := self.step(statement)) is not None:
                return label
        return None

    def step(self, statement: ir.Statement) -> str | None:
        match statement:
            case ir.Let(name, value):
                self.values[name] = self.evaluate(value)
            case ir.Load(name, source) | ir.Pop(name, source):
                found = self.read(*self.locate(source, None))
                if isinstance(found, deque):
                    found = found.popleft() if isinstance(statement, ir.Pop) else len(found)
                self.values[name] = found
            case ir.Store():
                self.store(statement)
            case ir.Check(condition, fault):
                if not self.evaluate(condition):
                    self.fail(fault)
            case ir.Print(text, values):
                plain = _LENGTH_PREFIX.sub(lambda field: field.group().removesuffix("ll"), text)
                self.trace.printed += plain % tuple(self.evaluate(value).item() for value in values)
            case ir.Allocate(container, _, zeroed):
                self.allocate(container, zeroed)
            case ir.View(container):
                self.containers[container.name], self.memory[container.name] = container, statement
            case ir.Map() | ir.Loop():
                return self.iterate(statement)
            case ir.Repeat(body):
                while (label := self.run(body)) is None:
                    pass
                return label
            case ir.Branch(condition, body, otherwise):
                return self.run(body if self.evaluate(condition) else otherwise)
            case ir.Labelled(own, body):
                return None if (label := self.run(body)) == own else label
            case ir.Call(body=()):
                self.call(statement)
            case ir.Call():
                self.expansion(statement)
            case ir.Leave(label):
                return label
            case ir.Region(_, body):
                return self.run(body)
        return None

    def allocate(self, container: ir.Container, zeroed: bool) -> None:
        name, shape = container.name, self.integers(container.shape)
        self.poisoned.pop(name, None)
        if container.values is not None:
            memory = np.array(container.values, container.dtype).reshape(shape)
        elif container.kind == "stream":
            memory = np.fromiter((deque() for _ in range(math.prod(shape))), object).reshape(shape)
        elif zeroed:
            memory = np.zeros(shape, container.dtype)
        else:
            memory, self.poisoned[name] = _garbage(shape, container.dtype), np.ones(shape, bool)
        if name in self.shared:  # Python sees its layout
            order = np.argsort([-stride for stride in self.integers(container.strides)], stable=True)
            memory = memory.transpose(order).copy().transpose(np.argsort(order))
        self.containers[name], self.memory[name] = container, memory
        if container.role == "result":
            self.trace.results[result_name(name)] = memory
        for detector in self.detectors:
            detector.private.add(name)
