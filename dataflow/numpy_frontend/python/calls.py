"""The one way in which compiled code calls Python. See `call_python`."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from types import MethodType
from typing import Any

import numpy as np

from codegen.expr import COMPLEX128, FLOAT64, INT64, Const, DType, Expr, op
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Typed, converted
from dataflow.numpy_frontend.boundary.objects import running
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, copied, empty, stored, view_axes
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer, to_python
from dataflow.numpy_frontend.core.slots import Loan
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import (
    Held,
    Instance,
    Mixed,
    Series,
    holds_dynamic,
    is_dynamic,
    plain,
    type_code,
)
from dataflow.numpy_frontend.python.expected import AnArray, AnObject, ANumber
from dataflow.numpy_frontend.python.sites import Site
from dataflow.numpy_frontend.python.trampolines import Given, Made
from dataflow.numpy_frontend.python.views import part_of, real_view

_WIDE = {"f": FLOAT64, "c": COMPLEX128}
_LARGEST_SIZE = 1 << 40


def call_python(
    b: Builder,
    function: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    returns: Any = None,
    *,
    name: str,
    pure: bool = False,
    only_reads: bool = False,
    writes: Sequence[Array] = (),
    keeps: bool = False,
    is_report: bool = False,
) -> Any:
    """Emits a call that runs in program order, on views of the live arrays. Its exceptions end the run.

    `returns` is None, one of the classes in `expected.py`, or a tuple or list of those. The result has the same form.
    `name` is for errors and `explain`, which leaves out calls without one.

    By default, the callee may read, write and keep any array that it is given, or that Python has by other routes.
    One that `only_reads` writes just the arguments in `writes`, and keeps none unless it `keeps` or returns an object.
    A `pure` one also reads nothing but its arguments. To one that `is_report`, later writes to what it keeps are
    of no concern.
    """
    if not b.python.is_allowed:
        raise CodeError(
            f"{name or 'this'} runs in Python, which is not supported in a graph or on a GPU. "
            "Call it outside the function."
        )
    if b.computing:
        raise CodeError(f"{name or 'this'} runs in Python, so it cannot be applied element by element. Write a loop.")
    call = _Call(b, not (pure or only_reads), writes, keeps)
    if b.python.share:
        b.python.share((function, tuple(args), dict(kwargs or {})), call.writes_all, keeps or call.writes_all)
    template = call.template((function, *args)), {key: call.template(one) for key, one in (kwargs or {}).items()}
    results: list[Callable[[], Any]] = []
    outline = _each_leaf(returns, lambda leaf: results.append(call.expect(leaf, name)))
    place = b.origin.place
    namespace = b.python.namespaces.get(place.file, {}) if place else {}
    site = Site(
        name, place, namespace, template, len(call.arguments), _without_examples(returns), not pure, call.writes_all,
        keeps, is_report,
    )  # fmt: skip
    b.python.sites[slot := b.python.add()] = site
    if keeps or call.writes_all or call.returns_object:
        call.lend(site)
    if not pure:
        _note_outside_effects(b, name, call.writes_all)
    call.emit(slot, name)
    for original, copy in call.copies:
        original.fill(copy.at)
    made = iter(results)
    return _each_leaf(returns, lambda _: next(made)()) if results else outline


def _each_leaf(returns: Any, change: Callable[[Any], Any]) -> Any:
    return mapped(returns, lambda leaf: None if leaf is None else change(leaf))


def _without_examples(returns: Any) -> Any:
    """A site lives as long as the code, so it must not hold what the translation has made."""
    return mapped(returns, lambda leaf: AnObject() if isinstance(leaf, AnObject) else leaf)


def _note_outside_effects(b: Builder, name: str, writes: bool) -> None:
    """`running.py` adds the operands, once all that Python can reach is known."""
    b.python.reads_outside.append(name)
    b.python.writes_outside += [name] * writes
    if writes and b.object_state is not None:
        b.object_state.mark_written()
    for memory, is_writable in b.python.reachable.items():
        if writes and is_writable:
            memory.written = next(b.clock)


def _needs_the_program(value: Any) -> bool:
    if isinstance(value, partial | MethodType):
        inner = (value.func, value.args, value.keywords) if isinstance(value, partial) else value.__self__
        return any(map(_needs_the_program, leaves_of(inner)))
    return is_dynamic(value) or isinstance(value, Closure)


def whole(memory: Memory, reads: bool, writes: bool) -> ir.Access:
    container = memory.container
    return ir.Access(ir.Element(container.name, view_axes(len(container.shape))), reads, writes, shape=container.shape)


@dataclass
class _Call:
    """Collects the parts of one `ir.Call`."""

    b: Builder
    writes_all: bool
    writes: Sequence[Array] = ()
    keeps: bool = False
    arguments: list[ir.Passed] = field(default_factory=list)
    results: list[ir.Passed] = field(default_factory=list)
    values: list[Expr] = field(default_factory=list)
    operands: list[ir.Access] = field(default_factory=list)
    views: dict[int, View] = field(default_factory=dict)
    """By position among the arguments."""
    copies: list[tuple[View, View]] = field(default_factory=list)
    """Views that have no strides, each with the copy that the callee may write instead."""
    returns_object: bool = False

    def emit(self, slot: int, name: str, adopts: bool = False) -> None:
        arguments = (ir.Passed("object", slot), *self.arguments)
        callee = ir.Callee(name, python=ir.PythonCall(arguments, tuple(self.results), self.b.origin.place, adopts))
        self.b.emit(ir.Call(callee, tuple(self.operands), has_outside_effects=True, values=tuple(self.values)))

    def lend(self, site: Site) -> None:
        b = self.b
        for position, view in self.views.items():
            site.written |= {position} if self.operands[self.arguments[position].at].writes else set()
            if not (memory := view.memory).is_argument:
                loops = [one.start for one in getattr(b, "open_joins", ()) if one.is_loop and one.start >= memory.born]
                b.python.loans.append(Loan(memory, now := next(b.clock), min(loops, default=now), site, position))
                b.python.reachable[memory] = not memory.write_error and memory.twin is None

    # Arguments

    def _pass(self, argument: ir.Passed, *values: Expr) -> Given:
        self.arguments.append(argument)
        self.values += values
        return Given(len(self.arguments) - 1)

    def template(self, value: Any) -> Any:
        """Passes a value, and returns it with a `Given` or a `Made` for each leaf."""
        if (parts := parts_of(value)) is not None:
            return with_parts(value, [self.template(part) for part in parts])
        value = plain(value)
        if isinstance(value, Typed):
            number = value if value.nature is Nature.STRONG else to_python(self.b, value)
            kind: Any = "scalar" if value.nature is Nature.STRONG else "number"
            return self._pass(ir.Passed(kind, dtype=number.dtype), converted(number, number.dtype))
        if isinstance(value, View) and (self.keeps or self.writes_all) and (real := real_view(self.b, value)):
            return Made(part_of, self.template(real))
        if isinstance(value, Array):
            return self.array(value)
        if isinstance(value, Mixed):
            pick = partial(_option, [type_code(one.type) for one in value.options])
            return Made(pick, self.template((value.tag, *value.options)))
        if isinstance(value, Series):
            return self._series(value)
        if isinstance(value, MethodType) and isinstance(value.__self__, Instance):
            return Made(MethodType, self.template((value.__func__, value.__self__)))
        if isinstance(value, Instance):
            if (source := value.source) is not None:
                return self.template(self.b.python.outer(lambda sources, given: sources[source]))
            return Made(partial(_published, value.number), ())
        if isinstance(value, ValuesView | ItemsView) and holds_dynamic(entries := dict(value.mapping)):  # type: ignore[union-attr]
            return Made(dict.items if isinstance(value, ItemsView) else dict.values, self.template((entries,)))
        if not isinstance(value, Held) and _needs_the_program(value):
            raise CodeError(
                "Python cannot be given a function or an object that exists only inside compiled code. "
                "Define it outside, or pass arrays and numbers."
            )
        return self._pass(ir.Passed("object", value.slot if isinstance(value, Held) else self._constant(value)))

    def _constant(self, value: Any) -> int:
        slots = self.b.python
        if (source := slots.arguments.get(id(value))) is not None:
            return slots.outer(lambda sources, given: sources[source]).slot
        if callable(value) and (owner := slots.arguments.get(id(getattr(value, "__self__", slots)))) is not None:
            name = value.__name__
            return slots.outer(lambda sources, given: getattr(sources[owner], name)).slot
        return slots.add(value)

    def _series(self, series: Series) -> Made:
        b = self.b
        if series.bounds:
            return Made(range, self.template(series.bounds))
        if series.array is not None and series.array.ndim == series.depth and (series.is_weak or series.depth == 1):
            array = series.array.remapped((series.length, *series.array.shape[1:]), lambda index: index)
            return Made(np.ndarray.tolist if series.is_weak else list, (self.array(copied(b, array)),))
        found = call_python(b, list, returns=AnObject(), name="", pure=True)
        with b.loop(series.length) as at:
            item = mapped(series.item(at), lambda leaf: copied(b, leaf) if isinstance(leaf, Array) else leaf)
            call_python(b, list.append, [found, item], name="", pure=True, keeps=True)
        return Made(_same, (self.template(found),))

    def array(self, array: Array, reads: bool = True) -> Given:
        b, view = self.b, stored(self.b, array)
        memory, is_stated = view.memory, any(array is one for one in self.writes)
        is_writable = view.writable and not (self.writes_all and (memory.write_error or memory.twin))
        writes = is_stated or (self.writes_all and is_writable)
        if is_stated and not view.writable:
            raise ValueError("output array is read-only")
        container = memory.container
        if view.strides() is None or container.kind == "cell" or container.values or container.name in b.roots:
            self.copies += [(view, copy := copied(b, view))] * writes
            view, memory = copy, copy.memory
        memory.mark_read()
        if is_stated:
            memory.mark_written()
        elif writes:
            memory.written = next(b.clock)
        writes = writes and (is_stated or b.python.reachable.get(memory, True))
        start, strides = view.strides() or (as_poly(0), [])
        itemsize = memory.container.dtype.itemsize
        start = start * itemsize + view.dtype.itemsize * (view.part == "imag")
        layout = map(ir.Index, (start, *view.shape, *(stride * itemsize for stride in strides)))
        self.views[len(self.arguments)] = view
        self.operands.append(whole(memory, reads, writes))
        return self._pass(ir.Passed("array", len(self.operands) - 1, view.dtype, view.ndim, is_writable), *layout)

    # Results. Each method gives what emits the value once the call is made.

    def expect(self, expected: Any, name: str) -> Callable[[], Any]:
        if isinstance(expected, AnArray):
            return self._array_result(expected)
        if isinstance(expected, AnObject):
            self.returns_object |= expected.kind is not str
            held = Held(self.object_result(), expected.example, expected.kind, name or Held.source)
            return lambda: held
        assert isinstance(expected, ANumber)
        dtype, nature = expected.type
        cell = self.number_result(_WIDE.get(dtype.kind, INT64))
        return lambda: Typed(converted(cell.at(()), dtype), nature)

    def object_result(self, slot: int | None = None) -> int:
        self.results.append(ir.Passed("object", self.b.python.add() if slot is None else slot))
        return self.results[-1].at

    def number_result(self, dtype: DType) -> View:
        cell = empty(self.b, dtype, (), name="returned")
        self.results.append(ir.Passed("number", len(self.operands), dtype))
        self.operands.append(whole(cell.memory, reads=False, writes=True))
        return cell

    def _array_result(self, expected: AnArray) -> Callable[[], View]:
        b, slot = self.b, self.object_result()
        cells = {axis: self.number_result(INT64) for axis in expected.axes if expected.shape[axis] is None}
        for size in expected.shape:
            if size is not None:
                self.template(as_poly(size))

        def size_of(axis: int) -> Poly:
            if (size := expected.shape[axis]) is not None:
                return as_poly(size)
            b.assume(size := as_integer(b, cells[axis].at(())))
            b.reach[str(size)] = (as_poly(_LARGEST_SIZE),)
            return size

        def adopt() -> View:
            axes, shape = expected.axes, [size_of(axis) for axis in range(len(expected.shape))]
            array = empty(b, np.dtype(expected.dtype), shape, axes, "returned")
            array.memory.is_adopted = True
            in_order = array.remapped([shape[axis] for axis in axes], lambda at: [at[k] for k in np.argsort(axes)])
            filling = _Call(b, False, [in_order])
            filling.array(in_order, reads=False)
            filling.template(Held(slot))
            filling.emit(b.python.add(np.copyto), "", adopts=True)
            return array

        return adopt


def gathered(b: Builder, values: dict[str, Any], places: dict[object, Held]) -> dict[str, Any]:
    """For variables that reach a join: moves their objects, all at once, to the slots that `places` has for them."""
    moves: list[tuple[Held, Held]] = []

    def moved(name: str, value: Any, positions: Iterator[int]) -> Any:
        def place(leaf: Any) -> Any:
            if not isinstance(leaf, Held):
                return leaf
            key = name, next(positions), leaf.kind, type(leaf.example)
            if key not in places:
                places[key] = replace(leaf, slot=b.python.add(), items=None, item_types=None)
            moves.append((leaf, places[key]))
            return places[key]

        return mapped(value, place)

    values = {name: moved(name, value, count()) for name, value in values.items()}
    if moves := [(old, new) for old, new in moves if old is not new]:
        call = _Call(b, False)
        for old, new in moves:
            call.template(old)
            call.object_result(new.slot)
        call.emit(b.python.add(_same), "")
    return values


def _published(number: int) -> Any:
    run = running.get()
    assert run is not None
    return run.latest.objects[number]


def _option(codes: list[int], tag: int, *options: Any) -> Any:
    return options[codes.index(tag)]


def _same(*objects: Any) -> Any:
    return objects if len(objects) > 1 else objects[0]


def catching(b: Builder, call: ir.Call) -> tuple[ir.Call, Callable[[], Expr], Held] | None:
    """For `try`: the same call, but one whose exceptions do not end the run. None for a call that never raises.

    Also gives what emits the condition that it has raised, and the exception. Its other results are then invalid.
    """
    python = call.callee.python
    if python is None or (site := b.python.sites.get(python.arguments[0].at)) is None:
        return None
    site.catches, more = True, _Call(b, False, results=list(python.results), operands=list(call.operands))
    failed, error = more.number_result(INT64), Held(more.object_result(), source="an exception")
    callee = call.callee._replace(python=python._replace(results=tuple(more.results)))
    new = replace(call, callee=callee, operands=tuple(more.operands))
    return new, lambda: op("not_equal", failed.at(()).expr, Const(0, INT64)), error
