"""The text that tasklets and transitions hold, and checked attributes for users' transformations and library nodes."""

from __future__ import annotations

import ast
import copy
import numbers
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, ClassVar, TypeVar

import numpy as np

from dataflow import dtypes
from dataflow.dtypes import Language
from dataflow.subsets import Range
from dataflow.symbolic import pystr_to_symbolic

__all__ = [
    "CodeBlock", "CodeProperty", "DataProperty", "DataclassProperty", "DebugInfoProperty", "DictProperty",
    "EnumProperty", "LambdaProperty", "ListProperty", "Property", "PropertyError", "RangeProperty", "SetProperty",
    "ShapeProperty", "SubsetProperty", "SymbolicProperty", "TypeClassProperty", "TypeProperty", "make_properties",
]  # fmt: skip

Class = TypeVar("Class", bound=type)
_FOR_EDITORS = {
    "category", "from_json", "from_string", "indirected", "meta_to_json", "optional", "optional_condition",
    "serialize_if", "to_json", "to_string", "unmapped",
}  # fmt: skip


class CodeBlock:
    """Source text, given as such or as syntax trees. It is parsed when the graph is compiled, and never run."""

    def __init__(self, code: Any, language: Language = Language.Python) -> None:
        if isinstance(code, CodeBlock):
            code, language = code.as_string, code.language
        self.language: Language = language
        self.code = code

    @property
    def code(self) -> Any:
        """Python's statements as fresh syntax trees, or the text of another language. Assign to it to change it."""
        return ast.parse(self.as_string).body if self.language is Language.Python else self.as_string

    @code.setter
    def code(self, code: Any) -> None:
        if isinstance(code, (ast.AST, list)):
            trees = code if isinstance(code, list) else [code]
            code = "\n".join(ast.unparse(ast.fix_missing_locations(tree)) for tree in trees)
        text = str(code)
        self.as_string: str = (textwrap.dedent(text) if "\n" in text else text).strip()

    def get_free_symbols(self, defined_syms: Iterable[str] | None = None) -> set[str]:
        """The variables that Python code reads and does not assign. Functions and modules do not count."""
        if self.language is not Language.Python:
            return set()
        parts = list(ast.walk(ast.parse(self.as_string)))
        called = [part.func for part in parts if isinstance(part, ast.Call)]
        skipped = {*called, *(part.value for part in called if isinstance(part, ast.Attribute))}
        names = [part for part in parts if isinstance(part, ast.Name) and part not in skipped]
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        assigned |= {part.arg for part in parts if isinstance(part, ast.arg)}
        return {name.id for name in names} - assigned - {*(defined_syms or ()), "math", "numpy", "np"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | CodeBlock) and self.as_string == str(other)

    def __hash__(self) -> int:
        return hash(self.as_string)

    def __str__(self) -> str:
        return self.as_string

    def __repr__(self) -> str:
        return f"CodeBlock({self.as_string!r})"


class PropertyError(Exception):
    """A property is read that was never set and has no default."""


class Property:
    """An attribute with a type and a default, declared in a class body. Its value lives in `vars(instance)`."""

    empty: ClassVar[Any] = None
    """The default where none is given and None is not allowed."""

    def __init__(
        self,
        getter: Callable[[Any], Any] | None = None,
        setter: Callable[[Any, Any], None] | None = None,
        dtype: Any = None,
        default: Any = None,
        *,
        choices: Any = None,
        allow_none: bool = False,
        desc: str = "",
        **for_editors: Any,
    ) -> None:
        """Further keywords, such as `category`, say how an editor shows it, and change nothing."""
        for keyword in sorted(for_editors.keys() - _FOR_EDITORS):
            raise TypeError(f"a {type(self).__name__} has no option {keyword!r}. Check its spelling, or leave it out.")
        self.getter, self.setter, self.dtype, self.choices = getter, setter, dtype, choices
        self.allow_none, self.desc, self.__doc__ = allow_none, desc, desc
        if default is None and not allow_none:
            default = dtype() if dtype in (bool, int, float, str, list, tuple, set, dict) else self.empty
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.attr_name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if self.getter is not None:
            return self.getter(instance)
        values = vars(instance)
        if self.attr_name not in values:
            if self.default is None and not self.allow_none:
                raise PropertyError(f"{self._title(instance)} has no value. Set it, or give it a default.")
            values[self.attr_name] = None if self.default is None else self.convert(copy.deepcopy(self.default))
        return values[self.attr_name]

    def __set__(self, instance: Any, value: Any) -> None:
        if self.setter is not None:
            return self.setter(instance, value)
        if value is None and not self.allow_none:
            raise ValueError(f"{self._title(instance)} cannot be None. Declare it with allow_none=True.")
        try:
            value = None if value is None else self.convert(value)
        except TypeError as error:
            raise TypeError(f"{self._title(instance)}: {error}") from None
        if value is not None and isinstance(self.choices, list | tuple | set) and value not in self.choices:
            raise ValueError(f"{self._title(instance)} is one of {self.choices}, not {value!r}")
        vars(instance)[self.attr_name] = value

    def _title(self, instance: Any) -> str:
        return f"{type(instance).__name__}.{self.attr_name}"

    def convert(self, value: Any) -> Any:
        """The value as it is kept. Raises `TypeError` if it does not fit."""
        if isinstance(value, np.generic) and self.dtype in (bool, int, float):
            value = value.item()
        if self.dtype is float and isinstance(value, numbers.Real):
            return float(value)
        if self.dtype is not None and not isinstance(value, self.dtype):
            raise TypeError(f"expected {getattr(self.dtype, '__name__', self.dtype)}, not {value!r}")
        return value


def _element(kind: Any, value: Any) -> Any:
    """An item of a collection, given a type or a function that converts it."""
    if kind is None or (isinstance(kind, type) and isinstance(value, kind)):
        return value
    return pystr_to_symbolic(value) if getattr(kind, "__module__", "").startswith("sympy") else kind(value)


class ListProperty(Property):
    empty: ClassVar[Any] = ()

    def __init__(self, element_type: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.element_type = element_type

    def convert(self, value: Any) -> Any:
        return [_element(self.element_type, item) for item in ([value] if isinstance(value, str) else value)]


class SetProperty(ListProperty):
    def convert(self, value: Any) -> Any:
        return set(super().convert(value))


class DictProperty(Property):
    empty: ClassVar[Any] = ()

    def __init__(self, key_type: Any, value_type: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.key_type, self.value_type = key_type, value_type

    def convert(self, value: Any) -> Any:
        pairs = value.items() if isinstance(value, Mapping) else value
        return {_element(self.key_type, key): _element(self.value_type, item) for key, item in pairs}


class EnumProperty(Property):
    """A member of an enumeration, or its name."""

    def __init__(self, dtype: type[Enum], default: Any = None, **options: Any) -> None:
        first = None if options.get("allow_none") else next(iter(dtype))
        super().__init__(dtype=dtype, default=first if default is None else default, **options)

    def convert(self, value: Any) -> Any:
        return super().convert(self.dtype.__members__.get(value, value) if isinstance(value, str) else value)


class SymbolicProperty(Property):
    """A number, an expression, or its text."""

    def convert(self, value: Any) -> Any:
        return pystr_to_symbolic(value)


class ShapeProperty(Property):
    empty: ClassVar[Any] = ()

    def convert(self, value: Any) -> Any:
        return tuple(pystr_to_symbolic(size) if isinstance(size, str) else size for size in value)


class SubsetProperty(Property):
    """A `Range`, or its text."""

    def convert(self, value: Any) -> Any:
        return value if isinstance(value, Range) else Range(value)


class TypeClassProperty(Property):
    def convert(self, value: Any) -> Any:
        return dtypes.dtype_to_typeclass(value)


class CodeProperty(Property):
    empty: ClassVar[Any] = ""

    def convert(self, value: Any) -> Any:
        return CodeBlock(value)

    @staticmethod
    def from_string(string: Any, language: Language | None = None) -> CodeBlock:
        return CodeBlock(string, language or Language.Python)


class DataProperty(Property):
    """The name of a container. It follows the container when that is renamed."""

    def __init__(self, desc: str = "", default: str | None = None, **options: Any) -> None:
        super().__init__(**{"dtype": str, "default": default, "allow_none": True, "desc": desc, **options})


class DebugInfoProperty(Property):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_none": True, **options})


RangeProperty = SubsetProperty
DataclassProperty = LambdaProperty = TypeProperty = Property


def declared_properties(cls: type) -> dict[str, Property]:
    """The properties of a class by name, its bases' first."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    return {name: member for name, member in members.items() if isinstance(member, Property)}


def _with_values(instance: Any) -> Iterator[tuple[Property, Any]]:
    """Each property with its value."""
    return ((one, getattr(instance, name)) for name, one in declared_properties(type(instance)).items())


def make_properties(cls: Class) -> Class:
    """A class decorator that lists the properties in `__properties__`, and adds `properties()` if there is none."""
    target: Any = cls
    target.__properties__ = declared_properties(cls)
    if not hasattr(cls, "properties"):
        target.properties = _with_values
    return cls
