"""SSA joins for variables of any kind: after a branch, at the top of a loop, at the end of a function.

The IR has no pointers, so which memory an array variable names must be known at each statement. Paths that agree on
that, and on the kind of every other value, form one *case*; within it, numbers, sizes and offsets pass through cells.
Where there are several cases, as after `a, b = b, a`, a tag says which one holds, and the code that follows is
translated for each. So no array is ever copied that something else can still see.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, ValuesView
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

from codegen.expr import INT64, TRUE, Const, DType, Expr, op
from dataflow.compiler.algebra import ZERO, Poly, as_poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index, equal
from dataflow.compiler.ir.traversal import symbols_in
from dataflow.compiler.python.emitter import Binding, Join, Scope, chained
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, converted
from dataflow.numpy_frontend.control.buffers import BufferAssignment
from dataflow.numpy_frontend.control.outlines import Number, either, layout, outline, with_layout
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, stored, view_axes
from dataflow.numpy_frontend.core.lists import is_stored_list, packed, unpacked
from dataflow.numpy_frontend.core.mixed import Scalar, common_of, is_scalar, mixed, options_of, tag_of, types_of
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import (
    Choice,
    Held,
    Instance,
    Method,
    Series,
    chosen,
    fork_in,
    is_dynamic,
    type_code,
)
from dataflow.numpy_frontend.operations.layouts import is_packed
from dataflow.numpy_frontend.python.calls import gathered

if TYPE_CHECKING:
    from dataflow.numpy_frontend.control.builder import JoiningBuilder

_MOST_CASES = 24

Spot = tuple[str, int]
"""A variable, and a position among the leaves of its value, or among the integers that lay out its arrays."""


class Changeable(NamedTuple):
    """A list or a dict that the code has made."""

    value: Any
    born: int
    node: ast.expr | None


def arrays_reached(values: Iterable[Any], ignored: Scope | None = None) -> Iterator[View]:
    pending, seen = list(values), {id(ignored)}
    while pending:
        for leaf in leaves_of(pending.pop()):
            if isinstance(leaf, View):
                yield leaf
            elif isinstance(leaf, ValuesView | ItemsView):
                pending += leaf
            elif isinstance(leaf, Choice | Series):
                pending += leaf.options if isinstance(leaf, Choice) else leaf.holds
            elif isinstance(leaf, Held):
                pending.append(leaf.items)
            elif isinstance(leaf, Method):
                pending.append(leaf.owner)
            elif isinstance(leaf, Closure):
                pending += [leaf.scope, *(parameter.default for parameter in leaf.signature.parameters.values())]
            elif isinstance(leaf, Scope) and id(leaf) not in seen:
                seen.add(id(leaf))
                pending += [leaf.outer, *(binding.value for binding in leaf.bindings.values())]


def _with_copies(value: Any, copies: dict[int, Any]) -> Any:
    """With one copy for each list or dict whose `id` is among the keys."""
    if not copies or (parts := parts_of(value)) is None:
        return value
    new = [_with_copies(part, copies) for part in parts]
    if id(value) not in copies:
        return value if all(map(is_, parts, new)) else with_parts(value, new)
    if copies[id(value)] is None:
        copies[id(value)] = with_parts(value, new)
    return copies[id(value)]


@dataclass
class _Case:
    values: dict[str, Any] = field(default_factory=dict)
    """As the first path had them, with a `Number` for each scalar."""
    outlines: dict[str, object] = field(default_factory=dict)
    paths: list[set[str]] = field(default_factory=list)
    """The variables that each path has assigned."""
    integers: dict[Spot, Poly | Spot] = field(default_factory=dict)
    """Each is the same on all paths, or else in the cell of a spot: integers that are always equal share one."""
    body: ir.Block = ()
    """At the top of a loop, the iteration that starts in this case."""
    assumed: object = None
    """What was known of the case when that was translated."""


class CaseJoin(Join):
    def __init__(self, b: JoiningBuilder, scope: Scope, names: Iterable[str], forks: bool) -> None:
        self.b, self.forks, self.start = b, forks, next(b.clock)
        super().__init__(scope, names)
        self.is_loop = self.is_over = False
        self.outside = b.path, b.axes
        self.length: Poly | None = None
        """The number of iterations, if the construct is a counted loop."""
        self.passes = 0
        """How often a loop's body has been translated."""
        self.paths = count()
        self.cases: list[_Case] = []
        self.numbers: dict[Spot, list[Number]] = {}
        self.variables: dict[object, tuple[str, DType]] = {}
        self.buffers = BufferAssignment(b, self.start, b.spare_memory(scope, self.names))
        self.slots: dict[object, Held] = {}
        self.older: list[Changeable] = []
        """The lists and dicts from before the construct that pass it, and so are copied."""
        self.passed: dict[Memory, int] = {}
        """When an array in each memory last came here."""
        self.place = b.origin.place
        self.is_conditional_throughout = forks or self.place in b.decisions.left_later
        """Otherwise only what follows the first jump is."""
        self.changed: dict[int, tuple[Any, list[Any]]] = {}
        """By `id`, the older lists and dicts that have changed before that jump, each with the leaves that it had."""
        self.copied: list[Any] = []
        """The lists and dicts that are made inside, and that a jump has taken along. The rest may still change them."""
        self.assigned: dict[str, tuple[object, str]] = {}
        """The attributes of older objects that are assigned inside."""
        self.objects: dict[object, Instance] = {}
        """What stands for the objects that are made inside and leave."""

    def note_passing(self, value: Any) -> None:
        self.passed.update((view.memory, next(self.b.clock)) for view in arrays_reached([value]))

    def strands_items(self) -> bool:
        """Whether an older list or dict has been given a value that ends with the construct."""
        new = (leaf for one, old in self.changed.values() for leaf in leaves_of(one) if all(leaf is not o for o in old))
        return any(map(self._ends_here, new))

    def _ends_here(self, leaf: Any) -> bool:
        if isinstance(leaf, Typed):
            return any(self.b.born.get(symbol, 0) > self.start for symbol in symbols_in(leaf.expr))
        if isinstance(leaf, View):
            return leaf.memory.born > self.start or any(map(self.buffers.is_inner, layout(leaf)))
        return isinstance(leaf, Closure) or (is_dynamic(leaf) and not isinstance(leaf, Held))

    def is_sure_to_get_here(self) -> bool:
        """Whether each run that enters the construct reaches the place being translated, in calls like this one."""
        if not self.forks:
            return not self.label
        is_first_iteration = self.passes == 1 and len(self.cases) == 1
        return is_first_iteration and self._is_sure_to_iterate()

    def _is_sure_to_iterate(self) -> bool:
        """Only the arguments and the loops around may vouch for it: inside the loop, its own counter would."""
        if self.length is None:
            return False
        with self.b.nested():
            self.b.path, self.b.axes = self.outside
            may_assume = not self.b.as_graph or self.b.decisions.loops_run
            return self.b.holds(self.length - 1) if may_assume else self.b.proves(self.length - 1)

    def _cell(self, key: object, wish: str, dtype: DType = INT64) -> str:
        if key not in self.variables:
            self.variables[key] = self.b.fresh(wish), dtype
        return self.variables[key][0]

    def declarations(self) -> list[ir.Statement]:
        numbers = [(one.cell, one.wide.dtype) for kinds in self.numbers.values() for one in kinds]
        cells = [ir.Container(name, dtype, kind="cell") for name, dtype in (*numbers, *self.variables.values())]
        return [*map(ir.Allocate, cells), *super().declarations(), *self.buffers.declarations]

    # Arriving

    def arrive(self) -> None:
        """A jump first ends the `with` blocks that it leaves."""
        for start, leave in reversed(self.b.python.exits) if self.scope.reachable else ():
            if start > self.start:
                leave()
        super().arrive()

    def store_values(self, values: dict[str, Any]) -> None:
        self.b.mirrors.refresh()
        self._store_cases(self.b.attributes.with_attributes(self, self.b.mirrors.hidden(values, self.start)))

    def _store_cases(self, values: dict[str, Any]) -> None:
        if (choice := fork_in(values)) is not None:
            blocks = []
            for position in range(len(choice.options)):
                with self.b.nested() as block:
                    self._store_cases(self.b.mirrors.hidden(chosen(values, choice.tag, position), self.start))
                blocks.append(tuple(block))
            self.b.emit(chained(choice.conditions, blocks))
            return
        values = self.b.attributes.renamed(self, values)
        self.note_passing(values)
        for leaf in (leaf for leaf in leaves_of(values) if isinstance(leaf, Series)):
            if (made := self.b.changeable.get(id(leaf))) and made.node and made.born < self.start:
                self.older.append(made)
        inner: dict[int, Any] = {}
        for container in containers_in(values):
            if (made := self.b.changeable.get(id(container))) and made.born > self.start and not self.forks:
                inner[id(container)] = None
                self.copied.append(container)
                self.b.originals[id(container)] = container, self.older
            elif made := self.b.changeable.pop(id(container), None):
                self.b.note_change(made.born)
                self.older += [made] * (made.born < self.start)
                self.b.originals[id(container)] = container, self.older
            elif id(container) in self.b.python.outer_containers:
                self.older.append(Changeable(container, 0, None))
            elif (found := self.b.originals.get(id(container))) and found[1] is not self.older:
                self.older += [one for one in found[1] if all(one is not other for other in self.older)]
        values, path = gathered(self.b, mapped(_with_copies(values, inner), self._packed), self.slots), next(self.paths)
        values = {name: self._numbered(name, value, path) for name, value in self._moved_out(values).items()}
        outlines = {name: outline(value) for name, value in values.items()}
        case = next((c for c in self.cases if all(c.outlines.get(n, o) == o for n, o in outlines.items())), None)
        if case is None:
            if len(self.cases) == _MOST_CASES:
                raise CodeError(
                    f"the variables {', '.join(self.names)} take more than {_MOST_CASES} combinations of types and "
                    "arrays here. Keep each to one type, and update arrays in place."
                )
            self.cases.append(case := _Case())
        case.values, case.outlines = values | case.values, outlines | case.outlines
        number = next(at for at, one in enumerate(self.cases) if one is case)
        self._store(self._cell("tag", "case"), Const(number, INT64))
        self._merge_integers(case, values)

    def _packed(self, leaf: Any) -> Any:
        """A list in arrays passes as those. One that grows, and is older than the construct, stays itself."""
        return packed(leaf) if is_stored_list(leaf) and not self._is_outer_list(leaf) else leaf

    def _is_outer_list(self, leaf: Any) -> bool:
        return isinstance(leaf, Series) and getattr(leaf, "born", self.start) < self.start

    def _moved_out(self, values: dict[str, Any]) -> dict[str, Any]:
        """With every array in memory that outlives the construct."""
        values = mapped(values, lambda leaf: stored(self.b, leaf) if isinstance(leaf, Array) else leaf)
        views = [(name, leaf) for name, value in values.items() for leaf in leaves_of(value) if isinstance(leaf, View)]
        busy, moved = {view.memory for view in arrays_reached(values.values())}, dict[int, View]()
        for memory in dict.fromkeys(view.memory for _, view in views if view.memory.born > self.start):
            name, first = next((name, view) for name, view in views if view.memory is memory)
            users = [view for _, view in views if view.memory is memory]
            alone = all((v.shape, v.index, v.part, v.writable) == (first.shape, first.index, "", True) for v in users)
            alone = alone and (memory.is_roomy or is_packed(self.b, first, guard=False))
            buffer = self.buffers.taking(name, first if alone else memory.whole, busy, self.is_loop)
            for view in users:
                if alone:
                    moved[id(view)] = buffer
                else:
                    index = buffer.placed(view.index)
                    moved[id(view)] = View(buffer.memory, view.shape, index, view.part, view.writable)
        return dict(mapped(values, lambda leaf: moved.get(id(leaf), leaf)))

    def _numbered(self, name: str, value: Any, path: int) -> Any:
        """Stores the value's scalars in cells, and returns it with a `Number` in place of each."""
        positions = count()

        def number(leaf: Any) -> Any:
            kinds = self.numbers.setdefault((name, next(positions)), [])
            if isinstance(leaf, Series | Method) and not self._is_outer_list(leaf):
                raise CodeError(f"{name!r} holds a range or an iterator, so a branch or a loop cannot assign it")
            if not is_scalar(leaf) or (type(leaf) is int and not -(2**63) <= leaf < 2**63):
                return leaf
            if (kind := next((kind for kind in kinds if kind.takes(leaf)), None)) is None:
                kinds.append(kind := Number(self.b.fresh(name)))
            self._store_number(kind, leaf, path)
            return kind

        return mapped(value, number)

    def _store_number(self, number: Number, value: Scalar, path: int) -> None:
        """Python's numbers also go in cells of their own types, in case the common one cannot hold them."""
        common = common_of(value)
        number.is_count = number.is_count and common.dtype == INT64 and self.b.is_count(as_index(common.expr))
        number.tags.append((path, tag_of(value)))
        number.iterated |= types_of(value) if self.is_loop else set()
        self._store(number.cell, converted(common, common.dtype))
        self._store(self._cell((number.cell, "type"), f"{ir.user_name(number.cell)}_type"), ir.Index(tag_of(value)))
        for option in options_of(value):
            if option.expr in number.loaded and option.type in number.values:
                continue
            number.values.setdefault(option.type, []).append(option)
            if option.nature is Nature.WEAK:
                self._store(self._cell((number.cell, option.type), number.cell, option.dtype), option.expr)

    def _merge_integers(self, case: _Case, values: dict[str, Any]) -> None:
        new = {(name, at): n for name, value in values.items() for at, n in enumerate(self._integers(value))}
        shared: dict[object, Spot] = {}
        case.paths.append(set(values))
        for spot in dict.fromkeys((*case.integers, *new)):
            before, now = case.integers.get(spot), new.get(spot)
            known = {self.b.simplified(one) if isinstance(one, Poly) else one for one in (before, now)} - {None}
            fixed = len(known) == 1 and isinstance(only := known.pop(), Poly) and not self.buffers.is_inner(only)
            if fixed:
                case.integers[spot] = before or now or ZERO
            else:
                case.integers[spot] = shared.setdefault((before, now, *(spot[0] in one for one in case.paths)), spot)
            if now is not None:
                self._store(self._cell(spot, f"{spot[0]}_layout"), ir.Index(now))

    def _integers(self, value: Any) -> list[Poly]:
        equal_to = self.b.assumptions.equal
        return [n.subs(equal_to) for leaf in leaves_of(value) if isinstance(leaf, View) for n in layout(leaf)]

    # Resuming

    def load_values(self) -> dict[str, Any]:
        self.is_over = True
        return self._loaded(self.cases)

    def _loaded(self, cases: list[_Case]) -> dict[str, Any]:
        loaded: dict[object, Any] = {}
        options = [self._values(case, loaded, len(cases) == 1) for case in cases]
        tag = self._integer(self._cell("tag", "case")) if len(cases) > 1 else ZERO
        return {
            name: either(tag, [values.get(name, found[0]) for values in options])
            for name in dict.fromkeys([*self.names, *(name for values in options for name in values)])
            if (found := [values[name] for values in options if name in values])
        }

    def _rebind(self, before: dict[str, Binding], values: dict[str, Any]) -> None:
        options = [leaf.options for leaf in leaves_of(values) if isinstance(leaf, Choice)] if self.older else []
        for container in containers_in([*values.values(), *options]) if self.older else ():
            self.b.originals[id(container)] = container, self.older
        values = self.b.mirrors.shown(values)
        super()._rebind(before, {name: value for name, value in values.items() if name in self.flags})
        self.scope.bindings |= {name: Binding(value) for name, value in values.items() if name not in self.flags}
        self.b.mirrors.refresh()

    def _integer(self, cell: str) -> Poly:
        self.b.emit(ir.Load(name := self.b.fresh(cell), ir.Element(cell), INT64))
        return var(name)

    def _values(self, case: _Case, loaded: dict[object, Any], is_sure: bool) -> dict[str, Any]:
        def integer(spot: Spot) -> Any:
            if not isinstance(known := case.integers[spot], Poly) and known not in loaded:
                loaded[known] = self._integer(self.variables[known][0])
            return known if isinstance(known, Poly) else loaded[known]

        def restored(name: str, positions: Iterator[int], leaf: Any) -> Any:
            if isinstance(leaf, View):
                integers = [integer((name, next(positions))) for _ in layout(leaf)]
                is_set = name not in self.unsure if name in self.flags else not self.unsure
                return self._view(leaf, integers, is_sure and is_set)
            if isinstance(leaf, Number) and leaf.cell not in loaded:
                loaded[leaf.cell] = self._number(name, leaf, loaded)
            return loaded[leaf.cell] if isinstance(leaf, Number) else leaf

        values = {name: mapped(value, partial(restored, name, count())) for name, value in case.values.items()}
        values = unpacked(self.b, values)
        for copy in (leaf for leaf in leaves_of(values) if type(leaf) is Series):  # which nothing may change
            self.b.changeable[id(copy)] = Changeable(copy, self.start, None)
            self.b.originals[id(copy)] = copy, self.older
        return values

    def _number(self, name: str, number: Number, loaded: dict[object, Any]) -> Scalar:
        if len(number.values) == 1 and not self.is_loop and (fixed := self._fixed(number, number.wide)):
            return fixed
        value = self._load(name, number.cell, number.wide.dtype)
        if number.is_count:
            self.b.counts |= symbols_in(value)
        if number.is_even:
            value = ir.Index(as_integer(self.b, Typed(op("right_shift", value, Const(1, INT64)))) * 2)
        if len(number.values) == 1:
            number.loaded.add(value)
            return number.holding(number.wide, value)
        types = sorted(number.iterated if self._has_iterated(number) else number.values, key=type_code)
        options = tuple(self._option(name, number, kind, value) for kind in types)
        if len(options) == 1:
            return options[0]
        if (key := (*types, *number.tags)) not in loaded:
            loaded[key] = self._integer(self.variables[number.cell, "type"][0])
        return mixed(self.b, loaded[key], options, Typed(value, number.wide.nature))

    def _option(self, name: str, number: Number, kind: Type, common: Expr) -> Typed:
        if kind.nature is Nature.WEAK and (fixed := self._fixed(number, kind)):
            return fixed
        if kind.dtype == common.dtype:
            return number.holding(kind, common)
        number.loaded.add(value := self._load(name, self.variables[number.cell, kind][0], kind.dtype))
        return number.holding(kind, value)

    def _fixed(self, number: Number, kind: Type) -> Typed | None:
        """The only value of that type that has come, if it was known before the construct."""
        first, *others = number.values[kind]
        is_outer = all(self.b.born.get(symbol, 0) < self.start for symbol in symbols_in(first.expr))
        return first if is_outer and all(value == first for value in others) else None

    def _has_iterated(self, number: Number) -> bool:
        """Whether a loop is over that is sure to have run, so that the type that a variable entered with is gone."""
        is_narrower = number.wide in number.iterated and number.iterated != number.values.keys()
        return self.is_over and is_narrower and self._is_sure_to_iterate()

    def _view(self, like: View, integers: list[Poly], is_sure: bool) -> View:
        """`is_sure` says that every path has an array like this, so that its sizes are those of a real one."""
        if integers in (layout(like), self._integers(like)):
            return like
        b, view = self.b, with_layout(like, integers)
        b.assume(*view.shape * is_sure)
        for axis, size in enumerate(view.shape):
            if size.single_factor and self.buffers.is_inner(size):
                b.reach[str(size)] = (as_poly(1 << 40),)
                if is_sure and view.index == view_axes(view.ndim) and not view.memory.is_roomy:
                    b.ceilings[str(size)] = view.memory.container.shape[axis]
                    b.assume(b.ceilings[str(size)] - size)
        return view

    def settled(self, key: Hashable, before: dict[str, Binding], body: Callable[[], None]) -> ir.Block:
        """The body for each case. One is translated again if it has counted on something that no longer holds."""
        self.is_loop, self.b.looping_since = True, self.start
        self.length = next((loop.length for loop in self.b.for_loops[-1:] if loop.node is key), None)
        while case := next((case for case in self.cases if case.assumed != self._state(case)), None):
            case.assumed, self.passes = self._state(case), self.passes + 1
            with self.b.nested() as block:
                self.scope.reachable = True
                self._rebind(before, self._loaded([case]))
                body()
                self.arrive()
            case.body = tuple(block)
        if len(self.cases) == 1:
            return self.cases[0].body
        with self.b.nested() as start:
            tag = self._integer(self._cell("tag", "case"))
        conditions = [equal(tag, position) for position in range(len(self.cases) - 1)]
        return *start, chained(conditions, [case.body for case in self.cases])

    def _state(self, case: _Case) -> object:
        """All that an iteration which starts in this case may count on."""
        numbers = [one for one in leaves_of(case.values) if isinstance(one, Number)]
        ranges = [([one.holding(kind, TRUE) for kind in one.values], one.is_even, one.is_count) for one in numbers]
        unions = [one for one in numbers if len(one.values) > 1]
        constants = [self._fixed(one, kind) for one in unions for kind in one.values if kind.nature is Nature.WEAK]
        shared_tags = [other.tags == one.tags for one in unions for other in numbers]
        return dict(case.integers), set(case.values), set(self.unsure), ranges, constants, shared_tags
