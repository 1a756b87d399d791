"""What is stored in objects, classes, globals and the cells of closures, as the code reads and assigns it.

Properties and the like are the business of `classes.py`.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any

from codegen.expr import FALSE, TRUE, Expr
from dataflow.compiler.python.emitter import Binding, chained
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import Itself
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.objects import MISSING, class_attribute
from dataflow.numpy_frontend.boundary.results import State
from dataflow.numpy_frontend.boundary.snapshots import Snapshot
from dataflow.numpy_frontend.control.attributes import KEPT, instances_in, variable_for
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.joins import arrays_reached
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import Held, Instance, chosen, fork_in, plain
from dataflow.numpy_frontend.walker.cases import kept
from dataflow.numpy_frontend.walker.special_methods import is_object


def storage_of(owner: Any) -> Any:
    """A module's attributes are its functions' globals."""
    return vars(owner) if isinstance(owner, ModuleType) else owner


class Heap:
    """An owner is an `Instance`, or one of Python's own objects, which the code then knows by identity."""

    def __init__(self, b: JoiningBuilder, inputs: Inputs, guarded: Collection[object]) -> None:
        self.b, self.inputs, self.guarded = b, inputs, guarded
        self._is_writing = False

    def instance(self, owner: Any) -> Instance:
        return owner if isinstance(owner, Instance) else self.inputs.fixed(storage_of(owner))

    def real(self, value: Any) -> Any:
        """The caller's own object for an `Instance`. The code then serves that one alone."""
        if not isinstance(value, Instance):
            return value
        if value.source is None:
            raise CodeError(f"a {value.cls.__name__} that compiled code has made cannot be used here. Pass its fields.")
        self.note(found := self.inputs.sources[value.source])
        return found

    def note(self, owner: Any) -> None:
        """Says that the code knows an object by identity. It matters then whether an argument is that one."""
        self.inputs.reach.fixed[id(owner)] = Itself(owner)

    def are_same(self, left: Any, right: Any) -> bool:
        """`left is right`, for objects, lists and dicts."""
        if type(left) in (list, dict) and type(right) is type(left):
            self.b.mirrors.keep_identity((left, right))
            found = [self.b.python.outer_containers.get(id(one)) for one in (left, right)]
            if found[0] is None or found[1] is None:
                return left is right
            self.inputs.uses_identity = True
            return found[0][1] is found[1][1]
        known = (one if isinstance(one, Instance) else self.inputs.known_as(one) for one in (left, right))
        return next(known) is next(known)

    def is_variable(self, owner: Any, name: str) -> bool:
        """Whether something in one of Python's own objects is a run-time value, and not compiled in."""
        key = id(storage_of(owner)), name
        return key in self.b.decisions.assigned or key in self.inputs.changing

    def read(self, owner: Any, name: str) -> Any:
        """`MISSING` if the owner itself has nothing of that name."""
        owner = self.instance(owner)
        if (binding := self.b.attributes.find(owner, name)) is None:
            return MISSING if owner.source is None else self.inputs.attribute(owner.source, name)
        if (exists := self.has(owner, name)) != TRUE:
            is_object = owner.cls not in (dict, CellType)
            message = (
                f"{owner.cls.__name__!r} object has no attribute {name!r}" if is_object else f"{name!r} is not set"
            )
            self.b.require(exists, AttributeError if is_object else NameError, message)
        self.b.attributes.pending.append(binding.value)
        return plain(binding.value)

    def has(self, owner: Instance, name: str) -> Expr:
        binding = self.b.attributes.find(owner, name)
        if binding is not None and binding.assigned == TRUE:
            return TRUE
        return TRUE if self._initial(owner, name)[0] is not MISSING else binding.assigned if binding else FALSE

    def write(self, owner: Any, name: str, value: Any) -> None:
        b, owner = self.b, self.instance(owner)
        if owner.source is not None:
            if b.as_graph:
                raise CodeError(f"a graph cannot assign {name!r}. Change an array in place, or return the value.")
            real = self.inputs.sources[owner.source]
            if (key := (id(real), name)) not in b.decisions.assigned:
                b.decisions.assigned.add(key)
                b.is_draft |= key in self.guarded or isinstance(real, type)  # it has been compiled in
        b.attributes.assign(owner, name, kept(b, value, name))

    def _initial(self, owner: Instance, name: str) -> tuple[Any, bool]:
        """What an attribute gives until it is assigned, and whether that is the object's own."""
        if (
            owner.source is not None
            and (own := self.inputs.attribute(owner.source, owner.keys.get(name, name))) is not MISSING
        ):
            return own, True
        real = None if owner.source is None else self.inputs.sources[owner.source]
        cls, default = class_attribute((real if isinstance(real, type) else owner.cls).__mro__, name)
        if cls is None or owner.cls in (dict, CellType) or isinstance(default, MemberDescriptorType | cached_property):
            return MISSING, False
        if hasattr(type(default), "__get__") or (id(cls), name) in self.b.decisions.assigned:
            raise CodeError(f"{name!r} hides the class's, so it cannot first be assigned in a branch or a loop")
        return self.read(cls, name), False

    def load(self, owner: int | Instance, name: str) -> None:
        """Before a branch or a loop that assigns the attribute."""
        if isinstance(owner, int):
            if owner in self.b.decisions.outer_mirrors:  # which may not have been read yet
                self.inputs.attribute(*self.inputs.reach.steps[owner][:3])
            owner = self.inputs.instance(owner)
        if self.b.attributes.find(owner, name) is None and (found := self._initial(owner, name))[0] is not MISSING:
            # Writing a number or an array back does no harm, but a list would be another one afterwards.
            is_harmless = found[1] and (is_scalar(found[0]) or isinstance(found[0], Array))
            self.b.scope.bindings[variable_for(owner, name)] = Binding(found[0], TRUE if is_harmless else FALSE)

    # Handing it back

    def state(self, value: Any = None) -> State:
        """What has been assigned in the caller's objects, and in the new ones that they or the value lead to."""
        attributes, state = self.b.attributes, State()
        for owner in (owners := [*attributes.outer.values(), *attributes.known(attributes.lent), *instances_in(value)]):
            if owner not in state and ((own := attributes.of(owner)) or owner.source is None):
                state[owner] = {name: (Typed(one.assigned, Nature.WEAK), one.value) for name, one in own.items()}
                owners += instances_in(state[owner])
        self.b.mirrors.keep_identity((value, state) if state else None)
        return state

    def share(self, arguments: Any, sees_all: bool, keeps: bool) -> None:
        """Before a call of Python: brings up to date what it can see."""
        attributes = self.b.attributes
        is_shown = any(is_object(one) or (isinstance(one, Held) and one.kind is None) for one in leaves_of(arguments))
        if self._is_writing or not (sees_all or is_shown or any(instances_in(arguments))):
            return
        for owner, fields in self.state(arguments).items() if keeps else ():
            if owner.source is None and owner not in attributes.lent and self._is_among(owner, arguments):
                attributes.lend(owner)
                for view in arrays_reached([fields]) if owner.is_frozen else ():
                    view.memory.forbid_writes(view.memory.born, KEPT)
        self.publish(arguments)

    def _is_among(self, owner: Instance, arguments: Any) -> bool:
        for one in (found := list(dict.fromkeys(instances_in(arguments)))):
            values = [binding.value for binding in self.b.attributes.of(one).values()]
            found += [other for other in dict.fromkeys(instances_in(values)) if other not in found]
        return owner in found

    def publish(self, value: Any = None, is_last: bool = False) -> None:
        """Emits what brings the caller's objects up to date, and builds those in the value."""
        if state := self.state(value):
            was_writing, self._is_writing = self._is_writing, True
            try:
                self._write_each_case(state, is_last)
            finally:
                self._is_writing = was_writing

    def _write_each_case(self, state: State, is_last: bool) -> None:
        if (fork := fork_in(state)) is None:
            Snapshot(self.b, self.inputs).emit(state, is_last)
            return
        blocks = []
        for position in range(len(fork.options)):
            with self.b.nested() as block:
                self._write_each_case(chosen(state, fork.tag, position), is_last)
            blocks.append(tuple(block))
        self.b.emit(chained(fork.conditions, blocks))

    def is_behind(self) -> bool:
        """Whether the caller's objects may lack an assignment that the code has made, and can be given it."""
        b = self.b
        may_lack = (b.decisions.assigned or b.attributes.lent) and b.python.is_allowed and not self._is_writing
        return bool(may_lack and self.state())
