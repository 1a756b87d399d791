"""Mistakes that compile but are seldom meant: writes that collide, and reads of what was never written."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dataflow.compiler.algebra import Facts, Poly, as_poly, integer_sets, symbols_among, var
from dataflow.compiler.algebra.integer_sets import Image
from dataflow.compiler.analysis.dependences import SECOND, AccessSummary, Dependence, Use
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import argument_facts, assuming, cases_of, facts_after
from dataflow.compiler.ir.traversal import axes_of, bound_by, bound_in, containers_of
from dataflow.errors import located

_TRIAL_SIZES = (2, 3, 5, 8, 16)
"""Products of symbols are beyond isl, so an example is then looked for with every size at one of these."""


@dataclass(frozen=True)
class Hazard:
    """Something in a graph that is probably a mistake, with an example where one was found."""

    kind: Literal["collision", "unwritten"]
    container: str
    message: str
    element: tuple[int, ...] | None = None
    iterations: tuple[dict[str, int], ...] = ()
    """The two iterations that collide, or the one that reads."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The values in this example of the symbols that were not given."""

    def __str__(self) -> str:
        return self.message


class _Place(NamedTuple):
    facts: Facts
    counters: tuple[str, ...] = ()
    loops: tuple[tuple[int, int], ...] = ()
    """For each counter, the identity of its loop and the way it runs."""
    understood: bool = True
    """Whether `facts` says exactly when this place is reached."""


class _Access(NamedTuple):
    element: ir.Element
    place: _Place
    writes: bool


def hazards(program: ir.Program, reducing: Set[object], zeroed: Set[int]) -> list[Hazard]:
    """Takes a flattened program, the parts that reduce, and the `id` of each descriptor that is zeroed on purpose."""
    finder = _Finder(program, reducing, zeroed)
    finder.visit(program.body, _Place(argument_facts(program)))
    for name, accesses in finder.accesses.items():
        finder.found += finder.first_unwritten_read(name, accesses)
    return list({hazard.message: hazard for hazard in finder.found}.values())


class _Finder:
    def __init__(self, program: ir.Program, reducing: Set[object], zeroed: Set[int]) -> None:
        self.containers, self.reducing, self.zeroed = containers_of(program), reducing, zeroed
        self.symbols = {name for name, _ in program.symbols}
        self.from_data: set[str] = set()
        self.accesses: dict[str, list[_Access]] = {}
        self.depths: dict[str, int] = {}
        """How many loops each transient is allocated inside."""
        self.found: list[Hazard] = []

    def visit(self, block: ir.Block, place: _Place) -> None:
        for statement in block:
            self.from_data.add(bound_by(statement) or "")
            match statement:
                case ir.Allocate(_, origin) if id(origin.element) in self.zeroed:
                    pass
                case ir.Allocate(ir.Container(name, kind="array" | "scalar", values=None)):
                    self.accesses[name], self.depths[name] = [], len(place.counters)
                case ir.Load(_, element) | ir.Store(element) if element.container in self.accesses:
                    self.accesses[element.container].append(_Access(element, place, isinstance(statement, ir.Store)))
                case ir.Call(_, operands):
                    for written in (one.element.container for one in operands if one.writes):
                        self.accesses.pop(written, None)  # the callee may have written any of it
                case ir.Map() | ir.Loop() | ir.Repeat():
                    if isinstance(statement, ir.Map):
                        self.found += self.collisions(statement, place.facts)
                    self.visit(statement.body, self.inside(statement, place))
                case ir.Branch(condition, body, otherwise):
                    for arm, holds in ((body, True), (otherwise, False)):
                        exact = place.understood and len(cases_of(condition, holds) or ()) == 1
                        self.visit(arm, place._replace(facts=assuming(place.facts, condition, holds), understood=exact))
                case ir.Labelled(_, body):
                    self.visit(body, place)
            if not isinstance(statement, ir.Check):
                place = place._replace(facts=facts_after(statement, place.facts))

    def inside(self, loop: ir.Map | ir.Loop | ir.Repeat, place: _Place) -> _Place:
        facts, counters, loops, understood = place
        for name, span in axes_of(loop):
            facts, counters, loops = facts.within(name, span), (*counters, name), (*loops, (id(loop), span.direction))
        if isinstance(loop, ir.Repeat):
            name = f"@pass{len(counters)}"
            facts, counters, loops = facts.given(var(name)), (*counters, name), (*loops, (id(loop), 1))
        return _Place(facts, counters, loops, understood)

    def example(self, shown: Sequence[str], facts: Facts, unless: Sequence[Facts] = ()) -> dict[str, int] | bool:
        """Values for which the facts hold and none of `unless` can. False if there are none, and True if unknown."""
        mentioned = symbols_among(*(fact for some in (facts, *unless) for fact in some.known))
        sizes = sorted(mentioned & self.symbols)
        names = (*sizes, *shown)
        for trial in (None, *_TRIAL_SIZES):
            fixed = {} if trial is None else dict.fromkeys(sizes, as_poly(trial))
            point = tuple(var(name).subs(fixed) for name in names)
            part, *whole = (
                Image(tuple(sorted(mentioned | set(names))), tuple(fact.subs(fixed) for fact in some.known), point)
                for some in (facts, *unless)
            )
            if found := integer_sets.point_outside(part, whole):
                return dict(zip(names, found[0], strict=True))
            if found is not None and trial is None:
                return False
        return True

    def hazard(self, element: ir.Element, at: dict[str, int], iterations: Sequence[Sequence[str]]) -> Hazard:
        """An example in the user's terms, still without its kind and message."""
        container = self.containers[element.container]
        index = [value - by for value, by in zip(element.index, container.offset, strict=False)]
        return Hazard(
            "collision",
            ir.user_name(container.name),
            "",
            tuple(value.evaluate(at) for value in index) if all(v.symbols <= at.keys() for v in index) else None,
            tuple({ir.user_name(name): at[name] for name in names if ir.user_name(name)} for names in iterations),
            {name: value for name, value in at.items() if name in self.symbols},
        )

    def collisions(self, nest: ir.Map, facts: Facts) -> Iterator[Hazard]:
        body, reported = AccessSummary(nest.body, self.containers), set[str]()
        for collision in body.all_dependences(nest.axes, facts):
            elements = collision.first.element, collision.second.element
            name = elements[0].container
            both_reduce = all(element.origin.element in self.reducing for element in elements)
            harmless = both_reduce or self.containers[name].kind == "stream"
            harmless = harmless or name in body.scattered  # a permutation, most likely; otherwise the last store wins
            is_news = collision.kind != "reduction" and name not in reported and not harmless
            if is_news and (hazard := self.collision(nest, collision)) is not None:
                reported.add(name)
                yield hazard

    def collision(self, nest: ir.Map, collision: Dependence) -> Hazard | None:
        _, first, second, meeting = collision
        name, what = ir.user_name(first.element.container), located(nest.origin.place, nest.origin.what)
        remedy = "so the map runs in order. Add a wcr if the values should be combined."
        mine = [axis for axis, _ in nest.axes]
        others = sorted(symbols_among(*first.element.index) - {*mine, *self.symbols})
        shape = self.containers[first.element.container].shape
        meeting = meeting.given(*(size - 1 - at for size, at in zip(shape, first.element.index, strict=True)))
        # Axes that the second iteration shares with the first have no symbol of their own.
        twins = [axis + SECOND if axis + SECOND in symbols_among(*meeting.known) else axis for axis in mine]
        at = self.example(list(dict.fromkeys([*mine, *twins, *others])), meeting)
        if at is False:
            return None
        if at is True or bound_in(nest.body) & symbols_among(*first.element.index, *second.element.index):
            return Hazard("collision", name, f"{what}: its iterations may collide on {name}, {remedy}")
        found = self.hazard(first.element, at, [mine, twins])
        a, b = map(_listed, found.iterations)
        clash = f"iteration {a} {_verb(first)} {_element(found)} and iteration {b} {_verb(second)} it"
        return replace(found, message=f"{what}: {clash}{_when(found)}, {remedy}")

    def first_unwritten_read(self, name: str, accesses: list[_Access]) -> list[Hazard]:
        for position, (element, place, writes) in enumerate(accesses):
            if writes:
                continue
            earlier = [
                case
                for other, write in enumerate(accesses)
                if write.writes
                for case in self.written_before(write, other < position, element, place)
            ]
            symbols = symbols_among(*element.index, *place.facts.known)
            if earlier and not (place.understood and self.from_data.isdisjoint(symbols)):
                continue
            at = self.example(place.counters, place.facts, earlier)
            if isinstance(at, dict):
                found = self.hazard(element, at, [place.counters])
                where = f" at {_listed(found.iterations[0])}" if found.iterations[0] else ""
                read = f"{element.origin.what} reads {_element(found)}{where}{_when(found)}"
                message = f"{read}, which nothing has written. It reads as 0."
                return [replace(found, kind="unwritten", message=located(element.origin.place, message))]
        return []

    def written_before(self, write: _Access, stands_first: bool, read: ir.Element, place: _Place) -> Iterator[Facts]:
        """Each way in which a write to the element that is read can come before the read."""
        own = {name: var(name + SECOND) for name in (*write.place.counters, *self.from_data)}
        gaps = [a.subs(own) - b for a, b in zip(write.element.index, read.index, strict=True)]
        same = Facts().given(*(fact.subs(own) for fact in write.place.facts.known), *gaps, *(-gap for gap in gaps))
        for depth, (name, loop, other) in enumerate(zip(place.counters, place.loops, write.place.loops, strict=False)):
            if loop != other:
                break
            ahead: Poly = (var(name) - own[name]) * loop[1]
            if depth >= self.depths[read.container]:
                yield same.given(ahead - 1)
            same = same.given(ahead, -ahead)
        if stands_first:
            yield same


def _listed(values: dict[str, int]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _verb(use: Use) -> str:
    return "writes" if use.writes else "reads"


def _element(hazard: Hazard) -> str:
    return hazard.container + ("" if hazard.element is None else str(list(hazard.element)))


def _when(hazard: Hazard) -> str:
    return f" (with {_listed(hazard.sizes)})" if hazard.sizes else ""
