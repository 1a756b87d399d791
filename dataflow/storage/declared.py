"""Saves a library node by its attributes, for the classes that do not say how themselves."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np
import sympy

from codegen.c_operations import C_TYPES
from dataflow import dtypes
from dataflow.nodes import LibraryNode
from dataflow.properties import EnumProperty, declared_properties
from dataflow.storage.fields import Fields, FileFormatError
from dataflow.storage.values import number_record, option_text, read_number, read_schedule
from dataflow.symbolic import pystr_to_symbolic

_DEEPEST = 32


def _is_own(cls: type[LibraryNode], name: str) -> bool:
    """Whether an attribute is the subclass's, and so neither a method nor one that every library node has."""
    if name in declared_properties(cls):
        return True
    is_ours = any(name in vars(base) for base in cls.__mro__ if base.__module__.startswith("dataflow."))
    is_code = name.startswith("__") or hasattr(getattr(cls, name, None), "__get__")
    return not (is_ours or is_code or name in vars(LibraryNode("")))


def record_of(node: LibraryNode) -> dict[str, Any]:
    """For `Extension.properties`."""
    own = {name: value for name, value in vars(node).items() if _is_own(type(node), name)}
    for name, one in declared_properties(type(node)).items():
        value = getattr(node, name, None)
        own[name] = value.name if isinstance(one, EnumProperty) and value is not None else value
    try:
        values = [{"name": name, **_record(value)} for name, value in sorted(own.items())]
    except FileFormatError as error:
        raise FileFormatError(f"{node.describe()} cannot be saved: {error}. Expand it first.") from None
    return {
        "implementation": node.implementation,
        "schedule": option_text(node.schedule),
        "side_effects": bool(node.has_side_effects) if "has_side_effects" in vars(node) else None,
        "attributes": values or None,
    }


def _record(value: Any) -> dict[str, Any]:
    match value:
        case None:
            return {}
        case bool() | str():
            return {"flag" if isinstance(value, bool) else "text": value}
        case sympy.Basic():
            return (
                {"expression": str(value)} if value.free_symbols or value.is_Rational else _record(plain_number(value))
            )
        case Number() | np.generic() | np.ndarray():
            return {"number": number_record(value)}
        case dtypes.typeclass():
            return {"type": value.dtype.name}
        case list() | tuple():
            return {"sequence": "tuple" if isinstance(value, tuple) else "list", "items": list(map(_record, value))}
        case dict():
            return {"sequence": "dict", "items": list(map(_record, value.items()))}
    raise FileFormatError(f"a file has no place for a {type(value).__name__}")


def plain_number(value: sympy.Basic) -> int | float | complex:
    return int(value) if value.is_Integer else float(value) if value.is_extended_real else complex(value)


def node_from(cls: type[LibraryNode], label: str, fields: Fields) -> LibraryNode:
    """For `LibraryNode.from_properties`. The subclass's constructor is not run, since its arguments are not known."""
    node = cls.__new__(cls)
    LibraryNode.__init__(node, label, schedule=read_schedule(fields))
    node.implementation = fields.get("implementation", str, None)
    if (is_seen := fields.get("side_effects", bool, None)) is not None:
        node.has_side_effects = is_seen
    for item in fields.children("attributes", "name"):
        if not _is_own(cls, name := item.get("name", str)):
            raise item.error(f"{cls.__name__} has no attribute {name!r} that a file may set")
        setattr(node, name, _value(item, _DEEPEST))
    return node


def _value(fields: Fields, depth: int) -> Any:
    if not depth:
        raise fields.error("its lists are nested too deeply")
    if (sequence := fields.choice("sequence", {"list": list, "tuple": tuple, "dict": dict}, None)) is not None:
        return sequence([_value(item, depth - 1) for item in fields.children("items")])
    if fields.get("number", dict, None) is not None:
        with fields.child("number") as number:
            return read_number(number)
    found = (
        fields.get("flag", bool, None),
        fields.get("text", str, None),
        fields.parsed("expression", pystr_to_symbolic, None),
        fields.choice("type", {name: dtypes.typeclass(name) for name in C_TYPES}, None),
    )
    return next((one for one in found if one is not None), None)
