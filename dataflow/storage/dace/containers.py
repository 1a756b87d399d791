"""The types, containers and constants of a DaCe file."""

from __future__ import annotations

from enum import Enum
from typing import Any, TypeVar

import numpy as np

from dataflow import data, dtypes
from dataflow.dtypes import AllocationLifetime, StorageType
from dataflow.storage import hints
from dataflow.storage.dace.expressions import index, indices, number
from dataflow.storage.fields import Fields, shown
from dataflow.storage.values import MAX_DIMENSIONS, TYPES

E = TypeVar("E", bound=Enum)

_KINDS = {
    "Array": data.Array,
    "ArrayView": data.View,
    "View": data.View,
    "ArrayReference": data.Reference,
    "Scalar": data.Scalar,
    "Stream": data.Stream,
}


def element_type(value: Any, fields: Fields) -> dtypes.typeclass:
    if isinstance(value, str) and (name := value.removesuffix("_")) in TYPES:
        return TYPES[name]
    match value:
        case {"type": "struct", "name": "_val_and_idx", "data": [["idx", "int32"], ["val", str(compared)]]}:
            if compared not in ("int64", "uint64", "complex64", "complex128"):
                return dtypes.complex128  # see `code._PAIR`
    kind = value.get("type") if isinstance(value, dict) else value
    cause = "a call back into Python" if kind in ("callback", "pyobject") else f"the type {shown(kind)}"
    raise fields.error(f"{cause} is not supported. Containers and symbols hold one of: {', '.join(TYPES)}.")


def hint(fields: Fields, key: str, default: E) -> E:
    """A schedule or a storage. One for hardware that we do not know is the default."""
    return type(default).__members__.get(fields.get(key, str, ""), default)


def container(record: Fields) -> data.Data:
    kind = record.choice("type", _KINDS, what="a kind of container that is supported")
    fields = record.child("attributes", inline=True)
    options: dict[str, Any] = {
        "dtype": element_type(fields.raw("dtype", "int32"), fields),
        "transient": fields.flag("transient"),
        "storage": hint(fields, "storage", StorageType.Default),
        "lifetime": fields.choice("lifetime", AllocationLifetime.__members__, AllocationLifetime.Scope),
    }
    with fields.blamed():
        if kind is not data.Scalar:
            if len(fields.get("shape", list)) > MAX_DIMENSIONS:
                raise fields.error(f'"shape" must have at most {MAX_DIMENSIONS} sizes')
            options |= {"shape": indices(fields, "shape"), "offset": indices(fields, "offset") or None}
        if kind is data.Stream:
            options["buffer_size"] = index(fields.raw("buffer_size", 0))
        elif kind is not data.Scalar:
            options["strides"] = indices(fields, "strides") or None
        descriptor: data.Data = kind(**options)
    descriptor.debuginfo = None
    hints.restore(descriptor, fields)
    return descriptor


def constant(constants: Fields, name: str) -> Any:
    """A constant is a descriptor and a value."""
    match constants.get(name, list):
        case [descriptor, value]:
            fields = Fields(descriptor, f"{constants.where}[{shown(name)}]").child("attributes", inline=True)
        case _:
            raise constants.error(f"{shown(name)} must be a list of a descriptor and a value")
    dtype = element_type(fields.raw("dtype", "int32"), fields).dtype
    with fields.blamed():
        if isinstance(value, dict):
            elements = np.array(value.get("data"), object)
            return np.array([number(element) for element in elements.flat], dtype).reshape(elements.shape)
        scalar = dtype.type(number(value))
        return scalar.item() if dtype == np.int64 else scalar  # a size, once a symbol has been specialised
