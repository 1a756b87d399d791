"""Scalar replacement of objects: each attribute that the code assigns is a variable, such as `u@.3`.

These variables follow the walker into each function that it inlines, and pass through joins as any others do. The
source does not tell which of them a branch or a loop assigns, so a draft finds that out. See `decisions.py`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count
from types import MethodType
from typing import TYPE_CHECKING, Any

from codegen.expr import TRUE
from dataflow.compiler.python.emitter import Binding, Scope
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Fork, Instance

if TYPE_CHECKING:
    from dataflow.numpy_frontend.control.builder import JoiningBuilder
    from dataflow.numpy_frontend.control.joins import CaseJoin

_MARK = "@."
KEPT = (
    "Python may have kept an object that was made in a branch or a loop, so it cannot be changed any more. "
    "Make it outside, or give Python its fields."
)


class UncarriedError(CodeError):
    """An attribute is assigned in an expression that was translated as if it had no effects."""


def is_uncarried(error: BaseException) -> bool:
    return isinstance(error, UncarriedError) or isinstance(error.__cause__, UncarriedError)


def variable_for(owner: Instance, name: str = "") -> str:
    """Without a name, the variable that holds the object itself for as long as its attributes are known."""
    return f"{name}{_MARK}{owner.number}"


def is_attribute(variable: str) -> bool:
    return _MARK in variable


@lru_cache(maxsize=1 << 14)
def _words(node: ast.AST) -> frozenset[str]:
    return frozenset(getattr(one, "attr", None) or getattr(one, "id", "") for one in ast.walk(node)) - {""}


def attributes_mentioned(scope: Scope, node: ast.AST) -> set[str]:
    """The variables for attributes that are spelt like some name in the statement."""
    return {name for name in scope.bindings if _MARK in name and name.partition(_MARK)[0] in _words(node)}


def instances_in(value: Any) -> Iterator[Instance]:
    for leaf in leaves_of(value):
        if isinstance(one := leaf.__self__ if isinstance(leaf, MethodType) else leaf, Instance):
            yield one
        elif isinstance(leaf, Fork):
            yield from instances_in(leaf.options)


def hand_over(old: Scope, new: Scope) -> None:
    """When the walker enters or leaves a function."""
    for name in [name for name in old.bindings if _MARK in name]:
        new.bindings[name] = old.bindings.pop(name)


class Attributes:
    def __init__(self, b: JoiningBuilder) -> None:
        self.b, self.numbers = b, count()
        self.outer: dict[int, Instance] = {}
        """The caller's objects, by source."""
        self.containers: dict[int, int] = {}
        """The source of each list and dict that has been read from them, by `id`."""
        self.lent: list[Instance] = []
        """The code's own objects that Python may have kept. From then on they are brought up to date like those."""
        self.pending: list[Any] = []
        """What the statement under way has read from attributes. It may need that after a call has replaced it."""
        self.load: Callable[[int | Instance, str], None]
        """Makes a variable of what an attribute holds before the code assigns it. The walker provides it."""

    def new(self, cls: type, source: int | None = None) -> Instance:
        if source is not None:
            if source not in self.outer:
                self.outer[source] = Instance(cls, next(self.numbers), source, source)
            return self.outer[source]
        made = Instance(cls, next(self.numbers), None, self.b.origin.place, next(self.b.clock), self._depth)
        made.is_unique = not self.b.is_conditional()
        self.b.scope.bind(variable_for(made), made)
        self.lent += [made] * (made.is_unique and made.site in self.b.decisions.lent)
        return made

    def lend(self, owner: Instance) -> None:
        """A place that makes many objects leaves no way to tell them apart later, so those must stay as they are."""
        if not owner.is_unique:
            if any(site == owner.site for join in self.b.open_joins for site, _ in join.assigned.values()):
                raise CodeError(KEPT)
            owner.is_frozen = True
        elif owner.site not in self.b.decisions.lent:  # what comes earlier in a loop must know it too
            self.b.decisions.lent.add(owner.site)
            self.b.is_draft = True

    @property
    def _depth(self) -> int:
        """How many loops are open that are not the user's own, and so carry no variables."""
        return len(self.b.axes) - len(self.b.for_loops)

    def known(self, objects: list[Instance]) -> list[Instance]:
        """Without those of statements that the walker has gone back on."""
        return [one for one in objects if variable_for(one) in self.b.scope.bindings]

    def find(self, owner: Instance, name: str) -> Binding | None:
        self._require_known(owner)
        return self.b.scope.bindings.get(variable_for(owner, name))

    def of(self, owner: Instance) -> dict[str, Binding]:
        self._require_known(owner)
        suffix, bindings = variable_for(owner), self.b.scope.bindings
        found = {name.removesuffix(suffix): one for name, one in bindings.items() if name.endswith(suffix)}
        return {name: found[name] for name in (*owner.order, *found) if name and name in found}

    def _require_known(self, owner: Instance) -> None:
        if owner.source is None and variable_for(owner) not in self.b.scope.bindings:
            raise CodeError(
                "this object or closure was made in a branch or a loop, and has left it other than in a variable or "
                "an attribute. Make it outside."
            )

    def assign(self, owner: Instance, name: str, value: Any) -> None:
        self._require_known(owner)
        if owner.is_frozen:
            raise CodeError(KEPT)
        if self._depth > owner.depth:
            raise UncarriedError(f"{name!r} cannot be assigned in a map. Write a for loop.")
        for join in self.b.open_joins:
            if join.start > owner.born:
                join.assigned[variable_for(owner, name)] = owner.site, name
        owner.order.setdefault(name)
        owner.is_assigned = True
        self.b.scope.bind(variable_for(owner, name), value)

    # Joins

    def carried(self) -> set[str]:
        """The variables that a construct which starts here is known to assign."""
        if not (wanted := self.b.decisions.attributes.get(self.b.origin.place)):
            return set()
        names, bindings = set(), self.b.scope.bindings
        made = [one.value for name, one in bindings.items() if name.startswith(_MARK)]
        for site, name in wanted:
            for owner in [site] if isinstance(site, int) else [one for one in made if one.site == site]:
                self.load(owner, name)
                names.add(variable_for(self.outer[owner] if isinstance(owner, int) else owner, name))
        return names

    def close(self, join: CaseJoin) -> None:
        """Notes what a construct has assigned without carrying it, for the next walk."""
        missed = [key for variable, key in join.assigned.items() if variable not in join.flags]
        if missed and (join.forks or join.label):
            self.b.decisions.attributes.setdefault(join.place, {}).update(dict.fromkeys(missed))
            self.b.is_draft = True

    def with_attributes(self, join: CaseJoin, values: dict[str, Any]) -> dict[str, Any]:
        """With those of the objects among the values that were made inside the construct."""
        values, pending = dict(values), list(values.values())
        for value in pending:
            for owner in instances_in(value):
                if owner.born >= join.start and variable_for(owner) not in values:
                    values[variable_for(owner)] = owner
                    for name, binding in self.of(owner).items():
                        if binding.assigned != TRUE:
                            raise CodeError(
                                f"an object that only sometimes has its own {name!r} cannot leave a branch or a loop. "
                                "Assign that in __init__."
                            )
                        values[variable_for(owner, name)] = binding.value
                        pending.append(binding.value)
        return values

    def renamed(self, join: CaseJoin, values: dict[str, Any]) -> dict[str, Any]:
        """With the join's own objects in place of those that were made inside it, so that all paths agree on them."""
        stand_ins: dict[Instance, Instance] = {}
        result: dict[str, Any] = {}

        def stand_in(leaf: Any) -> Any:
            if isinstance(leaf, MethodType) and (owner := stand_in(leaf.__self__)) is not leaf.__self__:
                return owner.bound(leaf.__func__)
            if not isinstance(leaf, Instance) or leaf.born < join.start:
                return leaf
            if leaf not in stand_ins:
                names = [name for name in leaf.order if variable_for(leaf, name) in values]
                if (key := (len(stand_ins), leaf.cls, *names)) not in join.objects:
                    join.objects[key] = Instance(leaf.cls, next(self.numbers), None, join.place, join.start, leaf.depth)
                    join.objects[key].order.update(dict.fromkeys(names))
                new = stand_ins[leaf] = result[variable_for(join.objects[key])] = join.objects[key]
                if leaf in self.lent or (leaf.is_frozen and join.is_loop and new.is_assigned):
                    raise CodeError(KEPT)
                new.is_frozen |= leaf.is_frozen
                for name in names:
                    result[variable_for(new, name)] = mapped(values[variable_for(leaf, name)], stand_in)
            return stand_ins[leaf]

        own = {name: mapped(value, stand_in) for name, value in values.items() if name in join.flags}
        return own | result
