"""Python's object model: how attributes are looked up and assigned, and how objects are built."""

from __future__ import annotations

import abc
import ast
import dataclasses
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, partial, reduce
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import FALSE
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import Guard, Jitted, fingerprint, guard, is_users
from dataflow.numpy_frontend.boundary.objects import MISSING, class_attribute, is_plain_class, read
from dataflow.numpy_frontend.control.attributes import instances_in
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.lists import is_stored_list
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.core.values import Choice, Generator, Instance, Method, is_dynamic, plain
from dataflow.numpy_frontend.library.sequences import type_of
from dataflow.numpy_frontend.walker.cases import Unreachable, for_each_case, kept
from dataflow.numpy_frontend.walker.list_changes import claimed
from dataflow.numpy_frontend.walker.operators import operate
from dataflow.numpy_frontend.walker.special_methods import as_truth_value, class_of, defines, is_object, special

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.environment import Environment

_CONVERSIONS = {len: "__len__", abs: "__abs__", float: "__float__", int: "__int__", operator.index: "__index__"}
_VALUES = (type(None), str, tuple, list, dict, slice, range)
_IMMUTABLE = 1 << 8
_HOLD_OBJECTS = (isinstance, type, dict, min, max)


def _defined(environment: Environment, classes: Sequence[type], name: str) -> tuple[type | None, Any]:
    """Like `class_attribute`, under a guard. Of data that is a run-time value, only the place is guarded."""
    definer, found = class_attribute(classes, name)
    for cls in classes[: classes.index(definer) + 1] if definer else classes:
        if not cls.__flags__ & _IMMUTABLE:
            is_data = cls is definer and not hasattr(type(found), "__get__")
            look = partial(vars(cls).__contains__ if is_data else vars(cls).get, name)
            environment.guards[id(cls), name, "class"] = Guard(look, look(), fingerprint(look()))
    return definer, found


def get_attribute(environment: Environment, owner: Any, name: str) -> Any:
    """Of an object of the user's. For one that the code knows by identity, `MISSING` leaves the rest to Python."""
    b, heap, cls = environment.b, environment.heap, class_of(owner)
    is_fixed = not isinstance(owner, Instance)
    if is_fixed:
        heap.note(owner)
    if name == "__dict__":
        raise CodeError("an object's __dict__ is not supported. Name its attributes.")
    if name == "__class__":
        return cls
    definer, found = class_attribute(cls.__mro__, name) if is_fixed else _defined(environment, cls.__mro__, name)
    if hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        return _bound(environment, owner, definer, name)
    if isinstance(found, cached_property) and (not is_fixed or read(owner, name) is MISSING):
        return _bound(environment, owner, definer, name)
    if not is_fixed or heap.is_variable(owner, name):
        if (value := heap.read(owner, name)) is not MISSING:
            return environment.imported(value, name)
    elif read(owner, name) is not MISSING:
        return MISSING
    elif heap.is_variable(definer, name):
        heap.read(owner, name)  # so that each call checks that the object has none of its own
    elif found is not MISSING or b.dialect.fixed_objects:
        return MISSING
    if found is not MISSING and not isinstance(found, MemberDescriptorType):
        return _bound(environment, owner, definer, name)
    if defines(owner, "__getattr__"):
        return special(b, owner, "__getattr__", name)
    if is_fixed:
        heap.read(owner, name)
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def _bound(environment: Environment, owner: Any, definer: Any, name: str) -> Any:
    """What the attribute of a class gives for an object, or for a class that inherits it."""
    b, found = environment.b, vars(definer)[name]
    cls = owner if isinstance(owner, type) else class_of(owner)
    if not hasattr(type(found), "__get__"):
        return environment.get_attribute(definer, name)
    _defined(environment, [definer], name)
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return MethodType(found.__func__, cls)
    if owner is cls:
        return found
    if isinstance(found, FunctionType | Jitted) or found in (object.__init__, object.__setattr__):
        function: Any = found.py_func if isinstance(found, Jitted) and not b.dialect.fixed_objects else found
        if isinstance(owner, Instance):
            return owner.bound(function)
        return function.__get__(owner) if isinstance(found, Jitted) else MethodType(function, owner)
    if isinstance(found, property) and found.fget is not None:
        return b.call(found.fget, owner)
    if isinstance(found, cached_property):
        heap = environment.heap
        fill = lambda: heap.write(owner, name, b.call(found.func, owner))  # noqa: E731
        b.scope.branch(heap.has(heap.instance(owner), name), (), lambda: None, fill)
        return heap.read(owner, name)
    if is_users(getter := type(found).__get__):
        return b.call(getter, found, owner, cls)
    raise CodeError(f"{name!r} is a {type(found).__name__}, which compiled code cannot read. Use a property.")


def inherited(environment: Environment, after: type, owner: Any, name: str) -> Any:
    """`super(after, owner).name`."""
    classes = (owner if isinstance(owner, type) else class_of(owner)).__mro__
    definer, _ = _defined(environment, classes[classes.index(after) + 1 :], name)
    if definer is None:
        raise AttributeError(f"'super' object has no attribute {name!r}")
    return _bound(environment, owner, definer, name)


def set_attribute(environment: Environment, owner: Any, name: str, value: Any) -> None:
    if type(owner) is ModuleType or (type(owner) in (type, abc.ABCMeta) and is_plain_class(owner)):
        if is_users(value) or isinstance(value, Closure) or name.startswith("__"):
            raise CodeError(f"compiled code cannot replace the function {name!r}. Assign it outside.")
        if isinstance(owner, type) and name not in vars(owner):
            raise CodeError(f"the class {owner.__name__} has no {name!r} of its own to assign. Define one in its body.")
        environment.heap.write(owner, name, value)
    elif isinstance(owner, tuple) and not is_dynamic(owner):
        raise AttributeError(f"the attribute {name!r} of a tuple cannot be set")
    elif not is_object(owner):
        raise CodeError(f"the attribute {name!r} of this object cannot be assigned. Assign it outside.")
    else:
        definer, method = _defined(environment, class_of(owner).__mro__, "__setattr__")
        if _is_generated(method):  # by a frozen dataclass
            if class_of(owner) is definer or name in vars(definer)["__dataclass_fields__"]:
                environment.b.require(FALSE, dataclasses.FrozenInstanceError, f"cannot assign to field {name!r}")
                raise Unreachable
        elif is_users(method):
            environment.b.call(method, owner, name, value)
            return
        _store(environment, owner, name, value)


def is_stored(environment: Environment, owner: Any, name: str, value: Any) -> bool:
    """Whether assigning the attribute what has been read from it would do nothing, as in `self.u += du`."""
    if isinstance(owner, Instance) or is_plain_class(type(owner)):
        _, found = class_attribute(class_of(owner).__mro__, name)
        _, method = _defined(environment, class_of(owner).__mro__, "__setattr__")
        if isinstance(method, FunctionType) or not (found is MISSING or isinstance(found, MemberDescriptorType)):
            return environment.b.dialect.fixed_objects and read(owner, name) is not MISSING
    if isinstance(owner, Instance) or environment.heap.is_variable(owner, name):
        return environment.heap.read(owner, name) is value
    return not is_dynamic(owner) and read(owner, name) is not MISSING


def _store(environment: Environment, owner: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    b, cls = environment.b, class_of(owner)
    if not is_object(owner) or not isinstance(name, str) or name in ("__class__", "__dict__"):
        raise CodeError(f"the attribute {name!r} of this object cannot be assigned. Assign it outside.")
    _, found = _defined(environment, cls.__mro__, name)
    if isinstance(found, property):
        if found.fset is None:
            raise AttributeError(f"property {name!r} of {cls.__name__!r} object has no setter")
        b.call(found.fset, owner, value)
    elif hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        special(b, found, "__set__", owner, value)
    elif cls.__dictoffset__ or isinstance(found, MemberDescriptorType):
        environment.heap.write(owner, name, value)
    else:
        raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


# Building objects


def _is_generated(function: Any) -> bool:
    """Whether `dataclass` or `namedtuple` has made it, so that it has no source."""
    if not isinstance(function, FunctionType):
        return False
    return function.__code__.co_filename == "<string>" and function.__name__.startswith("__")


def _built(environment: Environment, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if inspect.isabstract(cls):
        raise TypeError(f"Can't instantiate abstract class {cls.__name__}")
    made, (_, method) = environment.b.attributes.new(cls), _defined(environment, cls.__mro__, "__init__")
    if method is SimpleNamespace.__init__ and not args:
        for name, value in kwargs.items():
            environment.heap.write(made, name, value)
    elif method is not object.__init__:
        environment.b.call(method, made, *args, **kwargs)
    elif args or kwargs:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return made


@lru_cache(maxsize=256)
def _empty_list(field: dataclasses.Field[Any]) -> ast.List:
    """What stands for `default_factory=list` in the decisions about lists."""
    return ast.List([], ast.Load())


def _initialise(environment: Environment, method: FunctionType, owner: Any, /, *args: Any, **kwargs: Any) -> None:
    """A dataclass's `__init__`."""
    b = environment.b
    cls: Any = next(one for one in class_of(owner).__mro__ if vars(one).get("__init__") is method)
    given = inspect.signature(method).bind(owner, *args, **kwargs).arguments
    assign = partial(_store if cls.__dataclass_params__.frozen else set_attribute, environment, owner)
    stored, passed = dataclasses.fields(cls), []
    for name, field in cls.__dataclass_fields__.items():
        if name in given:
            value = kept(b, given[name], name)
        elif field.default_factory is list:
            since = next(b.clock)
            value = claimed(b, _empty_list(field), b.made([]), since)
        elif field.default_factory is not dataclasses.MISSING:
            value = b.call(field.default_factory)
        elif field.default is not dataclasses.MISSING and (field.init or "__slots__" in vars(cls)):
            value = environment.imported(field.default, name)
        else:
            continue
        if field in stored:
            assign(name, value)
        elif name in inspect.signature(method).parameters:
            passed.append(value)
    if hasattr(cls, "__post_init__"):
        b.call(environment.get_attribute(owner, "__post_init__"), *passed)


def _replaced(environment: Environment, owner: Any, /, **changes: Any) -> Any:
    fields = [field.name for field in dataclasses.fields(class_of(owner)) if field.init]
    others = {name: environment.get_attribute(owner, name) for name in fields if name not in changes}
    return environment.b.call(class_of(owner), **others, **changes)


# Calls


def _has_attribute(environment: Environment, owner: Any, name: str) -> Any:
    if isinstance(owner, ModuleType | FunctionType | np.ufunc | np.dtype):
        environment.guards[id(owner), name, "exists"] = guard(partial(hasattr, owner, name))
        return hasattr(owner, name)
    if is_scalar(owner) or type(owner) in _VALUES or isinstance(owner, Array | Closure) or is_stored_list(owner):
        return any(name in vars(cls) for cls in (list if is_stored_list(owner) else type_of(owner)).__mro__)
    if not is_object(owner) or defines(owner, "__getattr__"):
        raise CodeError(f"only a run can tell whether this object has {name!r}. Ask that outside the function.")
    _, found = _defined(environment, class_of(owner).__mro__, name)
    if hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType):
        environment.get_attribute(owner, name)
    if found is not MISSING and not isinstance(found, MemberDescriptorType):
        return True
    return plain(Typed(environment.heap.has(environment.heap.instance(owner), name), Nature.WEAK))


def _get_attribute(environment: Environment, owner: Any, name: str, default: Any = MISSING) -> Any:
    if default is MISSING or (exists := _has_attribute(environment, owner, name)) is True:
        return environment.get_attribute(owner, name)
    return default if exists is False else environment.b.call(_get_or, exists, owner, name, default)


def _is_callable(environment: Environment, value: Any) -> Any:
    if isinstance(value, Closure | Method | Instance):
        return defines(value, "__call__") if isinstance(value, Instance) else not isinstance(value, Generator)
    return _has_attribute(environment, value, "__call__") if is_dynamic(value) else callable(value)


def _get_or(exists: bool, owner: Any, name: str, default: Any) -> Any:
    return getattr(owner, name) if exists else default


def _named_tuple(environment: Environment, make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = kept(environment.b, (args, kwargs))
    return environment.b.made(make(*args, **kwargs))


def _sum(environment: Environment, items: Sequence[Any], start: Any = 0) -> Any:
    return reduce(partial(operate, environment.b, "add"), items, start)


_BUILT_IN: dict[Any, Callable[..., Any]] = {
    getattr: _get_attribute, hasattr: _has_attribute, callable: _is_callable, setattr: set_attribute,
    object.__setattr__: _store,
    object.__init__: lambda environment, owner: None, dataclasses.replace: _replaced,
}  # fmt: skip


def _meaning(environment: Environment, function: Any, args: list[Any]) -> Callable[..., Any] | None:
    b, first = environment.b, args[0] if args else None
    if isinstance(function, Closure):
        return None
    if isinstance(function, MethodType) and function.__func__ in (object.__init__, object.__setattr__):
        return partial(_BUILT_IN[function.__func__], environment, function.__self__)
    if defines(function, "__call__"):
        return partial(special, b, function, "__call__")
    if isinstance(function, type) and issubclass(function, tuple) and _is_generated(function.__new__):
        return partial(_named_tuple, environment, function)
    if isinstance(getattr(function, "__self__", None), tuple) and function.__name__ in ("_replace", "_asdict"):
        return partial(_named_tuple, environment, function)
    if b.dialect.fixed_objects and function not in (getattr, setattr) and not defines(first, "__len__"):
        return None
    if type(function) in (type, abc.ABCMeta) and is_plain_class(function):
        is_ordinary = function.__new__ in (object.__new__, SimpleNamespace.__new__) and not hasattr(function, "__del__")
        return partial(_built, environment, function) if is_ordinary else None
    if _is_generated(function) and function.__name__ == "__init__" and dataclasses.is_dataclass(class_of(first)):
        return partial(_initialise, environment, function)
    if not isinstance(function, Hashable):
        return None
    if function in _BUILT_IN and (function not in (getattr, hasattr) or list(map(type, args[1:2])) == [str]):
        return partial(_BUILT_IN[function], environment)
    if function in _CONVERSIONS and (isinstance(first, Instance) or defines(first, _CONVERSIONS[function])):
        return lambda value: special(b, value, _CONVERSIONS[function])
    if function is bool and is_object(first):
        return lambda value: b.call(bool, as_truth_value(b, value))
    if function is sum and isinstance(first, list | tuple) and any(map(is_object, (*first, *args[1:]))):
        return partial(_sum, environment)
    return None


def call_with_objects(environment: Environment, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The result of a call that the object model defines, and `MISSING` for any other."""
    if (meaning := _meaning(environment, function, args)) is None:
        return MISSING
    if args and isinstance(args[0], Choice) and isinstance(function, Hashable) and function in _BUILT_IN:
        return for_each_case(environment.b, lambda first: meaning(first, *args[1:], **kwargs), args[0])
    return meaning(*args, **kwargs)


def require_no_objects(function: Any, name: str, args: list[Any], kwargs: dict[str, Any], is_numpys: bool) -> None:
    """For the functions of libraries, which would look at an object in ways of their own."""
    values = [*args, *kwargs.values()]
    found = instances_in(values) if is_numpys else (one for one in values if isinstance(one, Instance))
    if (one := next(found, None)) is not None and not any(function is other for other in _HOLD_OBJECTS):
        raise CodeError(f"{name!r} cannot be given a {one.cls.__name__} in compiled code. Pass its fields.")
