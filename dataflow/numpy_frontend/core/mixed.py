"""Numbers whose type only a run knows, such as `total` after `total = 0` and a loop that may add floats to it.

A `Mixed` is a tagged union. Most uses, such as adding an array's element to it, come to the same for all its types.
They read only its `common` value, so the tag is dead code and the loop is that of a variable with one type.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.expr import BOOL, COMPARISONS, COMPLEX128, FLOAT64, INT64, UINT64, Const, DType, Expr, integer, op
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import without_opaque
from dataflow.compiler.python.typed import Nature, Type, Typed, common_type, converted
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar, is_number, named
from dataflow.numpy_frontend.core.values import Mixed, type_code

Scalar = Typed | Mixed


def is_scalar(value: Any) -> bool:
    return isinstance(value, Mixed) or is_number(value)


def options_of(value: Any) -> tuple[Typed, ...]:
    """What a number may be: one value for each of its types."""
    return value.options if isinstance(value, Mixed) else (as_scalar(value),)


def types_of(*values: Any) -> set[Type]:
    return {option.type for value in values for option in options_of(value)}


def tag_of(value: Any) -> Poly:
    return value.tag if isinstance(value, Mixed) else as_poly(type_code(as_scalar(value).type))


def common_of(value: Any) -> Typed:
    return value.common if isinstance(value, Mixed) else as_scalar(value)


def in_one_type(value: Any) -> Typed:
    """A number for memory, in a type that rounds none of the values that it may have."""
    common, options = common_of(value), options_of(value)
    if all(fits(option, common.dtype) for option in options):
        return common
    return Typed(as_dtype(value, np.result_type(*(option.dtype for option in options))))


def widest(types: Collection[Type]) -> Type | None:
    """The one that the others turn into when they meet it. None if they cannot be the types of a `Mixed`."""
    wide = max(types, key=type_code)
    others = [kind for kind in types if kind.dtype != wide.dtype]
    if others and (wide.dtype.kind == "u" or wide.dtype.itemsize < 4):
        return None
    if any(kind.nature is Nature.STRONG or kind.dtype.kind in "bu" for kind in others):
        return None
    return wide if common_type(*types).dtype == wide.dtype else None


def limits_of(value: Typed) -> tuple[int, int]:
    """Of an integer."""
    return (value.literal, value.literal) if value.literal is not None else value.limits


def fits(value: Typed, dtype: DType) -> bool:
    """Whether the type is sure to hold the value exactly."""
    if value.dtype == dtype:
        return True
    if value.type == (INT64, Nature.WEAK) and dtype != BOOL:
        most = np.iinfo(dtype).max if dtype.kind in "iu" else 2 ** np.finfo(dtype).nmant
        return (0 if dtype.kind == "u" else -most) <= limits_of(value)[0] and limits_of(value)[1] <= most
    if value.literal is not None and dtype.kind in "fc" and value.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return bool(dtype.type(value.literal).item() == value.literal)
    is_rounded = value.dtype in (INT64, UINT64) and dtype.kind in "fc"
    return np.can_cast(value.dtype, dtype) and not is_rounded


def as_dtype(value: Any, dtype: DType) -> Expr:
    """A number of any type, cast as `astype` would."""
    common = common_of(value)
    if common.dtype == dtype or all(fits(option, common.dtype) for option in options_of(value)):
        return converted(Typed(common.expr), dtype)
    return first_that_holds(value.conditions, [as_dtype(option, dtype) for option in value.options])


def as_index_value(value: Any) -> Any:
    """Where an integer's type does not matter, as in an index or a size."""
    is_integer = isinstance(value, Mixed) and value.common.dtype.kind == "i"
    return Typed(as_dtype(value, INT64)) if is_integer else value


def as_element(value: Any, dtype: DType) -> Any:
    """For a number that is stored in an array: one of that type, unless storing it may fail."""
    if not isinstance(value, Mixed):
        return value
    is_safe = dtype.kind in "bc" or (dtype.kind == "f" and value.common.dtype.kind != "c")
    return Typed(as_dtype(value, dtype)) if is_safe or all(fits(one, dtype) for one in value.options) else value


def promoted(operands: Sequence[Any]) -> list[Any]:
    """The operands of a ufunc. A `Mixed` that the others promote to one type, whichever it has, gets that type."""
    sure = [Type(one.dtype) for one in operands if isinstance(one, Array)]
    sure += [as_scalar(one).type for one in operands if is_number(one)]
    if all(kind.nature is not Nature.STRONG for kind in sure):
        return list(operands)

    def promote(value: Mixed) -> Scalar:
        dtype, *others = {common_type(option.type, *sure).dtype for option in value.options}
        may_fail = dtype.kind in "iu" and not all(fits(option, dtype) for option in value.options)
        return value if others or may_fail else Typed(as_dtype(value, dtype))

    return [promote(one) if isinstance(one, Mixed) else one for one in operands]


def operand_for(name: str, value: Mixed, position: int, others: Sequence[Any]) -> Typed:
    """One option, in terms of the common value if the operator cannot tell. Then all options give the same code."""
    option, common = value.options[position], value.common
    if option.dtype == common.dtype:
        return Typed(common.expr, option.nature, limits=limits_of(option) if option.dtype == INT64 else option.limits)
    meets_float = name not in COMPARISONS and {kind.dtype.kind for kind in types_of(*others)} == {"f"}
    if common.dtype == FLOAT64 and (meets_float or (name in COMPARISONS and fits(option, FLOAT64))):
        return Typed(common.expr, Nature.WEAK)
    return option


def first_that_holds(conditions: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """The value of the first condition that holds, or else the last."""
    result = values[-1]
    for condition, value in reversed(list(zip(conditions, values[:-1], strict=False))):
        result = result if without_opaque(value) == without_opaque(result) else op("where", condition, value, result)
    return result


def selected(b: Builder, conditions: Sequence[Expr], values: Sequence[Any], tag: Poly | None = None) -> Scalar | None:
    """Like `first_that_holds`, for numbers of any types, or None if those do not mix. `tag` is the result's."""
    if (wide := widest(types := types_of(*values))) is None:
        return None
    options = []
    for kind in sorted(types, key=type_code):
        arms = [(at, one) for at, value in enumerate(values) for one in options_of(value) if one.type == kind]
        expr = first_that_holds([conditions[at] for at, _ in arms[:-1]], [one.expr for _, one in arms])
        ends = [end for _, one in arms for end in (limits_of(one) if kind.dtype == INT64 else one.limits)]
        options.append(Typed(expr, kind.nature, limits=(min(ends), max(ends))))
    if len(options) == 1:
        return options[0]
    if tag is None:
        tags = [integer(code) if (code := tag_of(one).value) is not None else ir.Index(tag_of(one)) for one in values]
        tag = as_integer(b, Typed(first_that_holds(conditions, tags)))
    common = first_that_holds(conditions, [as_dtype(value, wide.dtype) for value in values])
    return mixed(b, tag, tuple(options), Typed(common, wide.nature))


def mixed(b: Builder, tag: Poly, options: tuple[Typed, ...], common: Typed) -> Scalar:
    """In a program, a number has just the widest of its types, if that is as wide as Python's and holds each value."""
    is_wide = common.dtype in (INT64, FLOAT64, COMPLEX128)  # in a narrower one, Python's numbers would compute worse
    if b.dialect.widened_variables and is_wide and all(fits(option, common.dtype) for option in options):
        return common
    return Mixed(tag, options, common)


def named_mixed(b: Builder, value: Mixed, name: str = "value") -> Mixed:
    """What `named` does for a number of one type."""
    parts = {one.expr: one for one in (*value.options, value.common) if not isinstance(one.expr, Const)}
    names = {expr: named(b, one, name).expr for expr, one in parts.items()}
    if all(old == new for old, new in names.items()):
        return value
    *options, common = (one._replace(expr=names.get(one.expr, one.expr)) for one in (*value.options, value.common))
    return replace(value, options=tuple(options), common=common)
