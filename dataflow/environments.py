"""Environments: classes that say what the C in a tasklet needs, such as headers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
_declared: dict[str, Any] = {}


def environment(env: Class) -> Class:
    """Declares a class that may have `headers`, `state_fields`, `init_code`, `finalize_code` and `dependencies`."""
    path = f"{env.__module__}.{env.__qualname__}"
    _declared[path] = env
    setattr(env, "full_class_path", staticmethod(lambda: path))  # noqa: B010 - the type checker knows no such member
    return env


def get_environment(env_name: Any) -> Any:
    """By its `full_class_path()`."""
    if isinstance(env_name, str) and env_name not in _declared:
        raise KeyError(f"the environment {env_name!r} is not known. Declare its class with @library.environment.")
    return _declared.get(env_name, env_name)


def field_of(env: Any, name: str) -> Any:
    """Each may be left out, or be a function that gives the value."""
    value = getattr(env, name, None)
    return (value() if callable(value) else value) or ()


def get_environments_and_dependencies(names: Iterable[Any]) -> list[Any]:
    """Each once, after those that it depends on."""
    seen, ordered = set(), []

    def visit(env: Any) -> None:
        if env not in seen:
            seen.add(env)
            for needed in field_of(env, "dependencies"):
                visit(get_environment(needed))
            ordered.append(env)

    for env in sorted(map(get_environment, names), key=repr):
        visit(env)
    return ordered
