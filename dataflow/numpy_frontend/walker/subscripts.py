"""`owner[key]`, read, assigned and updated: sends each kind of owner to the code that knows it."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any

import numpy as np

from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, View, run_checks, stored
from dataflow.numpy_frontend.core.mixed import as_element, as_index_value, promoted
from dataflow.numpy_frontend.core.mixed_lists import with_one_dtype
from dataflow.numpy_frontend.core.table import SUBSCRIPTS
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import Choice, Held, Series, choice_in, plain
from dataflow.numpy_frontend.families import dispatch
from dataflow.numpy_frontend.families.arguments import has_example
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_to, require_castable
from dataflow.numpy_frontend.operations.indexing import get_item, set_flat, set_item
from dataflow.numpy_frontend.python.outside import leave_to_python
from dataflow.numpy_frontend.walker import python_calls
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, kept
from dataflow.numpy_frontend.walker.list_changes import set_sequence_item
from dataflow.numpy_frontend.walker.lists import sequence_item, with_lists_as_arrays
from dataflow.numpy_frontend.walker.operators import in_place, is_numpys, operate
from dataflow.numpy_frontend.walker.special_methods import defines, is_object, special


def _as_key(b: JoiningBuilder, owner: Any, key: Any) -> Any:
    """Without a `Mixed` where the type makes no difference."""
    key = mapped(key, as_index_value)
    return mapped(key, partial(with_one_dtype, b)) if isinstance(owner, Array) else key


def _under_mask(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> Any:
    """In a program, `A[mask] = B` means `A[mask] = B[mask]` if `B` has the mask's shape."""
    if not (b.dialect.masked_values and all(isinstance(one, Array) for one in (owner, key, value))):
        return value
    if key.dtype.kind != "b" or key.ndim != owner.ndim:  # a mask of rows takes a row
        return value
    is_alike = value.ndim and list(map(b.simplified, value.shape)) == list(map(b.simplified, key.shape))
    return get_item(b, value, key) if is_alike else value


def get_subscript(b: JoiningBuilder, owner: Any, key: Any) -> Any:
    if isinstance(owner, Choice):
        return for_each_case(b, lambda one: get_subscript(b, one, key), owner)
    if is_object(owner) or defines(owner, "__getitem__"):
        return special(b, owner, "__getitem__", key)
    if isinstance(owner, defaultdict) and owner.default_factory is list:  # looking an item up may add it
        leave_to_python(b, owner)
    if (found := dispatch.item(b, owner, key)) is not NotImplemented:
        return found
    if isinstance(owner, Held):
        return python_calls.item_of(b, owner, key)
    if choice_in(key := _as_key(b, owner, key)):
        return for_each_case(b, lambda at: get_subscript(b, owner, at), key)
    if is_numpys(owner):
        run_checks(b, array := as_array(b, owner))
        return plain(get_item(b, array, key))
    if id(owner) in SUBSCRIPTS:
        return SUBSCRIPTS[id(owner)](b, key)
    if owner is np.s_:
        return key
    return sequence_item(b, owner, key)


def set_subscript(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> None:
    for_each_fork(b, partial(_write, b), owner, key, value)


def _write(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> None:
    if is_object(owner):
        special(b, owner, "__setitem__", key, value)
        return
    key = _as_key(b, owner, key)
    if has_example(owner):
        dispatch.store(b, setitem, owner, key, value)
    elif isinstance(owner, Held) or (isinstance(owner, Array) and isinstance(value, Held)):
        python_calls.store(b, setitem, owner, key, value)
    elif isinstance(owner, Series) and owner.flat is not None:
        for_each_case(b, partial(set_flat, b, owner.flat), key, value)
    elif isinstance(owner, Array):
        value = with_lists_as_arrays(
            b, mapped(_under_mask(b, owner, key, value), lambda leaf: as_element(leaf, owner.dtype))
        )
        for_each_case(b, partial(set_item, b, owner), key, value)
    else:
        for_each_case(b, lambda at: set_sequence_item(b, owner, at, value), key)


def update_subscript(b: JoiningBuilder, owner: Any, key: Any, name: str, source: Callable[[], Any]) -> None:
    """`owner[key] += source` and its kin."""
    key = kept(b, key)
    old, value = get_subscript(b, owner, key), _under_mask(b, owner, key, source())
    are_arrays = isinstance(owner, Array) and isinstance(old, Array)
    if are_arrays and not (isinstance(old, View) and old.memory is stored(b, owner).memory):

        def update(operand: Any) -> None:
            new = operate(b, name, old, operand)  # `old` is a copy, which need not be made
            require_castable(new.dtype, old.dtype, name, "unsafe" if b.dialect.unchecked_casts else "same_kind")
            set_subscript(b, owner, key, broadcast_to(b, new, old.shape))

        for_each_case(b, update, with_lists_as_arrays(b, promoted([old, value])[1]))
    else:
        set_subscript(b, owner, key, in_place(b, name, old, value))
