"""Lists and dicts whose items are assigned in a loop or a branch, as in `weights[key] = weights[key] - step`.

Each item is then a variable, as an object's attribute is, and passes through joins. The list or the dict itself stays
one Python object, so that all its names agree. It is only a mirror: `refresh` shows the variables in it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dataflow.numpy_frontend.control.attributes import variable_for
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of, parts_of, with_parts
from dataflow.numpy_frontend.core.values import Fork, Instance

if TYPE_CHECKING:
    from dataflow.numpy_frontend.control.builder import JoiningBuilder


@dataclass(eq=False)
class Mirror:
    """Also what passes a join in place of the container."""

    container: Any
    owner: Instance
    is_ahead: bool = True
    """Whether the container has changed on all paths, and the variables have yet to follow."""
    initial: Any = None
    """For one of the caller's, the items until they are assigned."""

    @property
    def items(self) -> list[tuple[str, Any]]:
        """The name and the key of each."""
        keys = self.container if isinstance(self.container, dict) else range(len(self.container))
        return [(f"item{position}", key) for position, key in enumerate(keys)]


@dataclass(eq=False)
class _Whole:
    """What passes a join in place of a list or a dict of the caller's that does not change."""

    container: Any


@dataclass
class Mirrors:
    b: JoiningBuilder
    found: dict[int, Mirror] = field(default_factory=dict)
    """By the `id` of the container."""
    _wholes: dict[int, _Whole] = field(default_factory=dict)

    def add(self, container: Any) -> None:
        self.found[id(container)] = Mirror(container, self.b.attributes.new(dict))

    def add_outer(self, container: Any, owner: Instance) -> None:
        """One that is in an attribute of the caller's."""
        self.found[id(container)] = mirror = Mirror(container, owner, False, container.copy())
        owner.keys.update(mirror.items)

    def assign(self, container: Any, key: Any, value: Any) -> None:
        """An item that is there already."""
        self.refresh()
        mirror = self.found[id(container)]
        key = key if isinstance(container, dict) else range(len(container))[key]
        self.b.attributes.assign(mirror.owner, next(name for name, one in mirror.items if one == key), value)
        container[key] = value

    def _known(self) -> list[Mirror]:
        bindings = self.b.scope.bindings
        return [one for one in self.found.values() if one.initial or variable_for(one.owner) in bindings]

    def refresh(self) -> None:
        for mirror in self._known():
            for name, key in mirror.items:
                if mirror.is_ahead:
                    self.b.attributes.assign(mirror.owner, name, mirror.container[key])
                elif (binding := self.b.attributes.find(mirror.owner, name)) is not None:
                    mirror.container[key] = binding.value
                elif mirror.initial:
                    mirror.container[key] = mirror.initial[key]
            mirror.is_ahead = False

    @contextmanager
    def emptied(self) -> Iterator[None]:
        """So that only the variables name the items."""
        self.refresh()
        for mirror in self._known():
            for _, key in mirror.items:
                mirror.container[key] = None
        yield
        self.refresh()

    def keep_identity(self, value: Any, only_callers: bool = False) -> None:
        """If a join has copied a list or a dict in the value, the next walk passes the original through it."""
        decisions, outer = self.b.decisions, self.b.python.outer_containers
        for fork in (leaf for leaf in leaves_of(value) if isinstance(leaf, Fork)):
            self.keep_identity(fork.options, only_callers)
        for copy in containers_in(value):
            for original, _, node in self.b.originals.get(id(copy), (None, ()))[1]:
                if original is copy or type(original) is not type(copy) or len(original) != len(copy):
                    continue
                if id(original) in outer and not decisions.keeps_containers:
                    decisions.keeps_containers = self.b.is_draft = True
                elif node and not only_callers and node not in decisions.mirrored:
                    decisions.mirrored.add(node)
                    self.b.is_draft = True

    @property
    def _hides(self) -> bool:
        return bool(self.found) or self.b.decisions.keeps_containers

    def hidden(self, value: Any, since: int) -> Any:
        """For a join that began at that moment: with the `Mirror` in place of each container that is older."""
        if (mirror := self.found.get(id(value))) is not None and mirror.owner.born < since:
            return mirror
        if self.b.decisions.keeps_containers and (outer := self.b.python.outer_containers.get(id(value))):
            _, real, path = outer
            is_global = path is None and id(value) not in self.b.attributes.containers  # each read may rebuild one
            return self._wholes.setdefault(id(real if is_global else value), _Whole(value))
        return _rebuilt(value, [self.hidden(part, since) for part in parts_of(value) or ()]) if self._hides else value

    def shown(self, value: Any) -> Any:
        """The opposite of `hidden`."""
        if isinstance(value, Mirror | _Whole) or not self._hides:
            return value.container if self._hides else value
        if isinstance(value, Fork):
            return replace(value, options=self.shown(value.options))
        return _rebuilt(value, [self.shown(part) for part in parts_of(value) or ()])


def _rebuilt(value: Any, parts: list[Any]) -> Any:
    is_same = all(old is new for old, new in zip(parts_of(value) or (), parts, strict=True))
    return value if is_same else with_parts(value, parts)
