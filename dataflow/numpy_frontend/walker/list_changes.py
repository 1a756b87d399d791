"""Changes to lists and dicts. A list starts as Python's own, while compiling, and gets another form where it needs one.

It lives in arrays if a run decides its length (`growing.py`), and in variables if only its items are assigned
(`mirrors.py`). If neither fits, Python keeps it when the code runs.
"""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codegen.expr import TRUE
from dataflow.compiler.algebra import ZERO, Poly
from dataflow.compiler.python.typed import CodeError, Nature, Type
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.growing import Growing, MisfitError, growth_for, note_types
from dataflow.numpy_frontend.control.joins import Changeable, arrays_reached
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.lists import is_stored_list
from dataflow.numpy_frontend.core.mixed import as_index_value, is_scalar
from dataflow.numpy_frontend.core.scalars import as_integer, is_number
from dataflow.numpy_frontend.core.table import Implementation
from dataflow.numpy_frontend.core.trees import leaves_of, parts_of
from dataflow.numpy_frontend.core.values import (
    Generator,
    Method,
    Series,
    holds_dynamic,
)
from dataflow.numpy_frontend.library.sequences import SHORT, as_series, is_long, type_of
from dataflow.numpy_frontend.operations.indexing import position, set_item, sliced
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.expected import AnObject
from dataflow.numpy_frontend.python.outside import leave_to_python
from dataflow.numpy_frontend.walker.cases import kept
from dataflow.numpy_frontend.walker.lists import birth_of, constant_key, items_of, keep_as_list, sequence_item

_CHANGING_METHODS = ("insert", "pop", "reverse", "clear", "update", "setdefault")
_READING_METHODS = ("keys", "values", "items", "get", "copy")


def _runs_over(iterable: Any, sequence: Series) -> bool:
    if isinstance(iterable, Series):
        return iterable is sequence or any(_runs_over(source, sequence) for source in iterable.holds)
    return False


def claimed(b: JoiningBuilder, node: ast.expr, value: Any, since: int) -> Any:
    """The value of an expression that began at that moment. Decisions about a new list go by the node."""
    if id(value) in b.mirrors.found:
        b.attributes.pending += parts_of(value) or ()
    if type(value) in (list, dict):
        is_new = (made := b.changeable.get(id(value))) is not None and made.node is None and made.born > since
    else:
        is_new = type(value) is Series and id(value) not in b.changeable and is_stored_list(value)
        is_new = is_new and all(_is_own(array, since) for array in value.holds)
    if not is_new:
        return value
    if node in b.decisions.held:
        kind = dict if type(value) is dict else list
        b.freeze(parts_of(value))
        name = f"a {kind.__name__}"
        return call_python(b, kind, [value], None, AnObject(kind=kind), name=name, pure=True, keeps=True)
    if node in b.decisions.growths:
        with _fitting(b, node, since):
            return Growing(b, node, value)
    b.changeable[id(value)] = Changeable(value, since, node)
    if node in b.decisions.mirrored and parts_of(value) is not None:
        b.mirrors.add(kept(b, value))
    return value


def _is_own(array: Array, since: int) -> bool:
    return isinstance(array, View) and array.memory.born > since and not array.memory.write_error


def changed(b: JoiningBuilder, sequence: Any, *new: Any) -> Any:
    """A list or a dict, if it may change here. A list moves to arrays if need be, which the `new` item must fit."""
    if isinstance(sequence, Growing):
        _require_no_loop(b, sequence)
        if not sequence.is_rewritten:
            b.decisions.rewritten.add(sequence.node)
            b.revise(sequence.born)
        return sequence
    if (made := b.changeable.get(id(sequence))) is None or (isinstance(sequence, Series) and made.node is None):
        leave_to_python(b, sequence)
        _keep_original(b, b.originals.get(id(sequence), (None, []))[1], *new)
        raise CodeError(
            "a list or a dict can only be changed by the compiled code that has made it, and not after a branch or "
            "a loop has assigned it to a variable. Change a copy, or use an array."
        )
    if isinstance(sequence, Series) or b.is_conditional(made.born):
        b.unroll([loop for loop in b.for_loops if loop.start > made.born and not isinstance(sequence, Series)])
        _move_to_arrays(b, sequence, *new)
        _hold(b, made.node, made.born)
        raise CodeError(
            "this list or dict changes under a condition that only a run knows, or in a long loop. Use an array."
        )
    b.note_change(made.born)
    if mirror := b.mirrors.found.get(id(sequence)):
        b.mirrors.refresh()
        mirror.is_ahead = True
    for join in () if mirror else b.open_joins:
        if join.start > made.born and id(sequence) not in join.changed:
            join.changed[id(sequence)] = sequence, list(leaves_of(sequence))
    return sequence


def _keep_original(b: JoiningBuilder, originals: list[Changeable], *new: Any) -> None:
    """A join has copied what is to change. Goes back to give the originals a form in which they pass as themselves."""
    _mirror(b, *(one for one in originals if not isinstance(one.value, Series)))
    for value, born, node in originals:
        if type(value) is Series:
            _move_to_arrays(b, value, *new)
        elif isinstance(value, Growing) and node and node not in b.decisions.refilled:
            b.decisions.refilled.add(node)
            b.revise(born)


def refills(b: JoiningBuilder, name: str, source: ast.expr, value: Any) -> bool:
    """For `name = source`: whether the list that the variable has can take the items of a new one, and has done so."""
    bindings, made = b.scope.bindings, b.changeable.get(id(value))
    old = bindings[name].value if name in bindings and bindings[name].assigned == TRUE else None
    if not isinstance(old, Growing) or old.node not in b.decisions.refilled or isinstance(value, dict):
        return False
    is_new = made and (made.node is source or (isinstance(source, ast.ListComp | ast.BinOp) and value is not old))
    if not is_new:  # something else may hold it
        return False
    others = [*b.held, b.scope.outer, *(one.value for other, one in bindings.items() if other != name)]
    if any(view.memory is own.memory for view in arrays_reached(others, b.scope) for own in old.holds):
        return False
    _replace_items(b, old, value)
    return True


def _mirror(b: JoiningBuilder, *containers: Changeable) -> None:
    """Goes back to make variables of their items."""
    if new := [one for one in containers if one.node and one.node not in b.decisions.mirrored]:
        b.decisions.mirrored.update(one.node for one in new if one.node)
        b.revise(min(one.born for one in new))


def _hold(b: JoiningBuilder, node: ast.expr | None, since: int) -> None:
    """Goes back to leave a list or a dict to Python, if there is one."""
    if node and b.python.is_allowed and node not in b.decisions.held:
        b.decisions.held.add(node)
        b.revise(since)


@contextmanager
def _fitting(b: JoiningBuilder, node: ast.expr, since: int) -> Iterator[None]:
    try:
        yield
    except MisfitError:
        _hold(b, node, since)
        raise


def _move_to_arrays(b: JoiningBuilder, sequence: Any, *new: Any) -> None:
    """Goes back to where the list was made, if arrays can hold its items."""
    _, since, node = b.changeable.get(id(sequence), (None, 0, None))
    if node is None or isinstance(sequence, dict):
        return
    samples = new or ([sequence.item(ZERO)] if isinstance(sequence, Series) else sequence)
    if samples and (growth := growth_for(b, node, samples[0])) is not None:
        b.decisions.growths.setdefault(node, growth)
        b.revise(since)


def _require_no_loop(b: JoiningBuilder, sequence: Growing) -> None:
    if any(_runs_over(held, sequence) for held in b.held):
        raise CodeError("a list cannot be appended to, or otherwise changed, while a loop runs over it")


def append(b: JoiningBuilder, sequence: Any, item: Any) -> None:
    if isinstance(sequence, Growing):
        _require_no_loop(b, sequence)
        with _fitting(b, sequence.node, sequence.born):
            sequence.append(item)
        return
    _, since, node = b.changeable.get(id(sequence), (None, 0, None))
    if node and b.is_conditional(since):
        loops = [loop for loop in b.for_loops if loop.start > since]
        if all(loop.length.is_constant and loop.length.offset <= SHORT for loop in loops):
            b.unroll(loops)
        _move_to_arrays(b, sequence, item)
    changed(b, sequence, item).append(kept(b, item))


def _append_each(sequence: Any, generator: Any) -> None:
    """Translated like the user's code. The generator may look at what it has added so far."""
    for item in generator:
        sequence.append(item)


def extend(b: JoiningBuilder, sequence: Any, items: Any) -> None:
    if isinstance(items, Generator):
        b.call(_append_each, sequence, items)
        return
    _, since, _ = b.changeable.get(id(sequence), (None, 0, None))
    is_stored = isinstance(sequence, Series) or b.is_conditional(since)
    if (series := as_series(b, items)) is not None and (is_stored or is_long(b, series.length)):
        if isinstance(sequence, Growing):
            _require_no_loop(b, sequence)
            with _fitting(b, sequence.node, sequence.born):
                sequence.extend(series)
            return
        _move_to_arrays(b, sequence, series.item(ZERO))
    for item in items_of(b, items):
        append(b, sequence, item)


def _position(b: JoiningBuilder, sequence: Series, key: Any) -> Poly:
    return position(b, as_integer(b, as_index_value(key), "an index"), sequence.length)


def _pop(b: JoiningBuilder, sequence: Growing, index: Any = -1) -> Any:
    item = kept(b, sequence.item(at := _position(b, sequence, index)))
    sequence.remove(at)
    return item


def _insert(b: JoiningBuilder, sequence: Growing, index: Any, item: Any) -> None:
    before = sliced(b, slice(as_index_value(index)), sequence.length)[2]
    sequence.insert(before, kept(b, item))


def _replace_items(b: JoiningBuilder, sequence: Any, items: Any) -> None:
    """`sequence[:] = items`, for items that are a list of their own."""
    changed(b, sequence)
    sequence.resize(ZERO) if isinstance(sequence, Growing) else sequence.clear()
    extend(b, sequence, items)


def _index(items: Any, value: Any) -> int:
    """Translated like the user's code, as the next two are."""
    for at, item in enumerate(items):
        if item == value:
            return at
    raise ValueError("the value is not in the list")


def _count(items: Any, value: Any) -> int:
    found = 0
    for item in items:
        if item == value:
            found += 1
    return found


def _remove(items: Any, value: Any) -> None:
    items.pop(items.index(value))


_OF_LISTS: dict[str, Implementation] = {
    "append": append,
    "extend": extend,
    "sort": lambda b, owner, **options: _replace_items(b, owner, b.call(sorted, owner, **options)),
    "index": lambda b, owner, value: b.call(_index, owner, value),
    "count": lambda b, owner, value: b.call(_count, owner, value),
    "remove": lambda b, owner, value: b.call(_remove, owner, value),
}
_OF_STORED_LISTS: dict[str, Implementation] = {
    "pop": lambda b, owner, index=-1: _pop(b, changed(b, owner), index),
    "insert": lambda b, owner, index, item: _insert(b, changed(b, owner, item), index, item),
    "clear": lambda b, owner: changed(b, owner).resize(ZERO),
    "reverse": lambda b, owner: _replace_items(b, owner, sequence_item(b, owner, slice(None, None, -1))),
    "copy": lambda b, owner: b.call(list, owner),
}


def sequence_method(owner: Any, name: str) -> Method:
    if not hasattr(dict if isinstance(owner, dict) else list, name) and not getattr(owner, "flat", None):
        raise AttributeError(f"a list or a dict has no attribute {name!r}")
    methods = _OF_LISTS | _OF_STORED_LISTS if is_stored_list(owner) else _OF_LISTS if isinstance(owner, list) else {}
    if name in methods:
        return Method(methods[name], owner, name)
    if isinstance(owner, Series) or name not in (*_CHANGING_METHODS, *_READING_METHODS):
        raise CodeError(f"the method {name!r} of this sequence is not supported")

    def call(b: JoiningBuilder, owner: Any, *args: Any, **kwargs: Any) -> Any:
        if name == "update" and all(type(arg) is dict for arg in args):
            for key, value in dict(*args, **kwargs).items():
                set_sequence_item(b, owner, key, value)
            return None
        new = args[1:] if name == "insert" else ()
        if name in _CHANGING_METHODS and (owner or name not in ("pop", "clear", "reverse")):
            changed(b, owner, *new)
        if name in ("insert", "pop", "get", "setdefault") and holds_dynamic(args[:1]):
            args = (_key_for(b, owner, as_index_value(args[0]), name in _CHANGING_METHODS, *new), *args[1:])
        result = getattr(owner, name)(*kept(b, args), **kept(b, kwargs))
        return b.made(result) if name == "copy" else result

    return Method(call, owner, name)


def _key_for(b: JoiningBuilder, owner: Any, key: Any, changes: bool, *new: Any) -> Any:
    """A list that is changed at a position which data decide moves to arrays."""
    try:
        return constant_key(b, key)
    except CodeError:
        if changes:
            _move_to_arrays(b, owner, *new)
            _, since, node = b.changeable.get(id(owner), (None, 0, None))
            _hold(b, node, since)
        raise


def delete_item(b: JoiningBuilder, owner: Any, key: Any) -> None:
    if not isinstance(owner, list | dict | Series):
        raise CodeError("del takes variables, and items of lists and dicts")
    if isinstance(key, slice) and isinstance(changed(b, owner), list):
        set_sequence_item(b, owner, key, [])
    elif isinstance(key, slice):
        raise CodeError("a slice cannot be deleted from a list that changes in a loop. Use pop.")
    else:
        b.call(sequence_method(owner, "pop"), key)


def _set_series_item(b: JoiningBuilder, series: Series, key: Any, value: Any) -> None:
    if series.maker is None and is_stored_list(series) and not isinstance(key, slice):
        changed(b, series, value).put(_position(b, series, key), kept(b, value))
        return
    if series.maker is None:
        raise CodeError("an item of this sequence cannot be assigned. Use an array.")
    known = series.mixed.types if series.mixed else [Type(series.holds[0].dtype, Nature.WEAK)]
    if not is_number(key) or not is_scalar(value) or not note_types(b, series.maker, known, value, birth_of(series)):
        keep_as_list(b, series)
    if series.mixed is not None:
        series.mixed.put((position(b, as_integer(b, key, "an index"), series.length),), value)
    elif series.array is not None:
        set_item(b, series.array, key, value)


def set_sequence_item(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Series):
        _set_series_item(b, owner, key, value)
        return
    if not isinstance(owner, list | dict):
        raise TypeError(f"{type_of(owner).__name__!r} object does not support item assignment")
    if holds_dynamic(key) and not isinstance(value, View):
        leave_to_python(b, owner)
    key = _key_for(b, owner, key, True)
    if isinstance(value, View) and value is (owner.get(key) if isinstance(owner, dict) else owner[key]):
        return  # as after `weights[key] -= step`
    new = () if isinstance(key, slice) else (value,)
    source = b.attributes.containers.get(id(owner))
    if source is not None and new and (isinstance(owner, list) or key in owner) and not b.as_graph:
        if source not in b.decisions.outer_mirrors:
            b.decisions.outer_mirrors.add(source)
            b.revise(since=0)
        b.mirrors.assign(owner, key, kept(b, value))
        return
    if new and (isinstance(owner, list) or key in owner) and (made := b.changeable.get(id(owner))):
        if id(owner) in b.mirrors.found:
            b.mirrors.assign(owner, key, kept(b, value))
            return
        loops = [loop for loop in b.for_loops if loop.start > made.born]
        if b.is_conditional(made.born):
            b.unroll(loops if all(loop.length.is_constant and loop.length.offset <= SHORT for loop in loops) else [])
            _mirror(b, made)
    changed(b, owner, *new)[key] = kept(b, value if new else items_of(b, value))
