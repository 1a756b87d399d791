"""Emits a call into NumPy or SciPy, with the results and the effects that its trials have shown."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen.expr import INT64
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, Memory, View, stored
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of
from dataflow.numpy_frontend.core.values import Series
from dataflow.numpy_frontend.families.arguments import Arguments, can_try
from dataflow.numpy_frontend.families.inference import Inference
from dataflow.numpy_frontend.families.results import Results, flattening, tagging
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.operations.layouts import is_packed
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.python.effects import AN_INT
from dataflow.numpy_frontend.python.expected import AnObject
from dataflow.numpy_frontend.python.views import keeping, stands_for_view
from dataflow.numpy_frontend.walker.cases import one_of

_OUTPUTS = ("out", "output")


def call_library(
    b: JoiningBuilder,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    name: str,
    module: str,
    *,
    changes_object: bool = False,
    reads_part: bool = False,
) -> Any:
    """NotImplemented if trials cannot tell what it gives. `reads_part` says that its arrays belong to the object."""
    args, kwargs = mapped((tuple(args), dict(kwargs)), partial(_in_memory, b))
    if not b.python.is_allowed or not all(map(can_try, leaves_of((args, kwargs)))):
        return NotImplemented
    if not (arguments := Arguments(b, args, kwargs)).are_copies:
        return NotImplemented
    inference = Inference(b, function, arguments.stand_ins, module, name)
    if not inference.outcomes:
        return NotImplemented
    results = Results(inference, arguments.usable)
    outputs = [leaf for key in _OUTPUTS for leaf in leaves_of(kwargs.get(key)) if isinstance(leaf, Array)]
    written = {one for outcome in inference.outcomes for one in outcome.written}
    written |= {one for one in inference.must_be_writable() if getattr(arguments.arrays.get(one), "writable", False)}
    may_overwrite = any(key.startswith("overwrite") and flag is not False for key, flag in kwargs.items())
    writes = [array for one, array in arguments.arrays.items() if one in written or array in outputs]
    writes += [one for one in arguments.arrays.values() if may_overwrite and getattr(one, "writable", False)]

    is_in_place = not may_overwrite and "linalg" not in module  # BLAS and LAPACK get a copy of a strided array
    leaves: dict[int, Any] = {}
    for position in results.positions:
        array = arguments.arrays.get(results.argument_at(position))  # type: ignore[arg-type]
        if array is not None and (array in outputs or (array in writes and is_in_place) or is_packed(b, array)):
            leaves[position] = array
        elif results.is_constant(position):
            leaves[position] = inference.outcomes[0].leaves[position]
    wanted = [position for position in results.positions if position not in leaves]
    changes_object |= arguments.has_objects and inference.outcomes[0].result is None
    if changes_object:
        state_of_objects(b).mark_written()
    for one in results.kept() & arguments.arrays.keys():
        stored(b, arguments.arrays[one]).memory.holder = state_of_objects(b)
    viewed = {at: found for at in wanted if (found := _viewed(b, arguments, results, at, reads_part))}
    slots = {at: b.python.add() for at, memories in viewed.items() if all(one.is_argument for one in memories)}

    def emit(callee: Callable[..., Any], returns: Any, *first: Any) -> Any:
        is_pure = not arguments.has_objects  # an object may hold on to arrays
        effects: Any = {"pure": is_pure, "only_reads": not changes_object, "writes": writes}
        return call_python(b, callee, [*first, *args], kwargs, returns, name=name, **effects)

    def finished(found: Sequence[Any]) -> Any:
        for position, value in zip(wanted, found, strict=True):
            if isinstance(value, View) and position in viewed:
                _mark_view(b, value.memory, viewed[position], slots.get(position), name)
        every = leaves | dict(zip(wanted, found, strict=True))
        return b.made(results.tree([every[position] for position in results.positions]))

    return _emitted(b, keeping(function, slots) if slots else function, emit, results, wanted, finished)


def _in_memory(b: JoiningBuilder, leaf: Any) -> Any:
    leaf = as_array(b, leaf) if isinstance(leaf, Series) else leaf
    return stored(b, leaf) if isinstance(leaf, Array) else leaf


def _emitted(
    b: JoiningBuilder,
    function: Callable[..., Any],
    emit: Callable[..., Any],
    results: Results,
    wanted: list[int],
    finished: Callable[..., Any],
) -> Any:
    """Where the data decide a type, as for `eig`, the code that follows is translated for each."""
    name, example = results.inference.name, results.outcomes[0].result
    variants = {tuple(variant[position] for position in wanted): variant for variant in results.inference.variants}
    expected = [[results.expected(variant, position) for position in wanted] for variant in variants.values()]
    if len(variants) == 1 and wanted and parts_of(example) is None:
        return finished([emit(function, expected[0][0])])
    function = flattening(function, example, wanted, name)
    if len(variants) == 1:
        return finished(emit(function, expected[0] or None) or [])
    held = call_python(b, list, returns=AnObject(kind=list), name="", pure=True)
    tag = emit(tagging(function, list(variants), name), AN_INT, held)

    def arm(returns: list[Any]) -> Any:
        """Each leaf is taken out of the list, so that an array can be adopted without a copy."""
        return finished([call_python(b, list.pop, [held, 0], returns=one, name="", pure=True) for one in returns])

    conditions = [equal(as_integer(b, tag), position) for position in range(len(variants) - 1)]
    return one_of(b, conditions, [partial(arm, returns) for returns in expected])


def state_of_objects(b: JoiningBuilder) -> Memory:
    """Stands for all arrays inside the libraries' objects. It only records when they may have changed."""
    if b.object_state is None:
        b.object_state = Memory(b, ir.Container("objects", INT64), ())
    return b.object_state


def _viewed(b: JoiningBuilder, arguments: Arguments, results: Results, position: int, reads_part: bool) -> set[Memory]:
    """The memories that a leaf of the result may be a view of."""
    if not any(type(outcome.leaves[position]) is np.ndarray for outcome in results.outcomes):
        return set()
    arrays = [arguments.arrays.get(one) for one in results.viewed_at(position)]
    memories = {stored(b, array).memory for array in arrays if array is not None}
    is_part = reads_part or results.is_part(position) or any(array is None for array in arrays)
    return memories | {state_of_objects(b)} if is_part else memories


def _mark_view(b: JoiningBuilder, copy: Memory, viewed: set[Memory], slot: int | None, name: str) -> None:
    """The program has a copy where Python may have a view, so whatever would show the difference is refused."""
    if len(viewed) > 1:
        raise CodeError(f"{name!r} may return a view of any of several arrays. Pass copies.")
    (source,) = viewed
    copy.twin = source.twin or source
    copy.write_error = f"what {name!r} gives may be a view, so it cannot be written. Add a .copy() there."
    if slot is not None or stands_for_view(b, source):
        b.python.views[copy] = slot
        copy.write_error = f"what {name!r} gives may share memory with an argument or an object. Write a .copy() of it."
