"""Array arguments that share memory. The compiler takes containers to be apart, so such a call gets its own program.

An array that is passed twice becomes one container, and its loops stay as parallel as they can be proved. Any other
overlap makes the arrays views of one flat container, with their starts and strides as arguments.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import reduce
from itertools import combinations, count
from typing import Any

import numpy as np

from codegen.expr import INT64, DType, op
from dataflow.compiler.algebra import ONE, total, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in, relocated, with_values
from dataflow.compiler.ir.traversal import deep_recursion, map_blocks, written_by
from dataflow.errors import ArgumentError
from dataflow.lang.config import cfg
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.task import Launchable
from dataflow.lang.scalars import converted, reinterpreted
from dataflow.runtime.conversions import is_read_only
from dataflow.runtime.layouts import address_of, connected, near_pairs, share_memory, span_of

Builder = Callable[[Launchable], Function]
Arrays = Mapping[str, np.ndarray]
Twin = tuple[str, str]
"""A parameter, and the earlier one that was given the same array."""
Group = tuple[str, ...]
"""Parameters whose arrays lie in one stretch of memory."""


def aliasing_launcher(kernel: Launchable, build: Builder) -> Function:
    """What `build` makes of the kernel, except that a write through one array is seen through any that overlaps it."""
    run = build(kernel)
    if not kernel.takes_arrays:
        return run
    variants, outline = _Variants(kernel, run, build), cfg.target.outline
    places = {name: kernel.positional.index(name) for name in variants.containers}
    pairs = [
        (places[a], places[b]) for a, b in combinations(places, 2) if a in variants.written or b in variants.written
    ]

    def launch(*args: Any) -> Any:
        for a, b in pairs:
            left, right = args[a], args[b]
            if type(left) is not np.ndarray or type(right) is not np.ndarray:
                left, right = outline(kernel.positional[a], left), outline(kernel.positional[b], right)
            if np.may_share_memory(left, right):
                return variants.launch(args, {name: outline(name, args[at]) for name, at in places.items()})
        return run(*args)

    return launch if pairs else run


class _Variants:
    """A kernel's programs, one for each way in which its arrays have overlapped."""

    def __init__(self, kernel: Launchable, run: Function, build: Builder) -> None:
        self.kernel, self.run, self.build = kernel, run, build
        used = containers_in(kernel.program.body).intersection(kernel.positional)
        self.containers = {one.name: one for one in kernel.program.arguments if one.name in used}
        self.written = written_by(kernel.program.body)
        self.made: dict[tuple[tuple[Twin, ...], tuple[Group, ...]], tuple[Function, Sequence[str]]] = {}
        self.made[(), ()] = run, kernel.positional

    def launch(self, args: Sequence[Any], arrays: Arrays) -> Any:
        if not all(map(self.is_valid, arrays, arrays.values())):
            return self.run(*args)  # which says what is wrong
        values = dict(zip(self.kernel.positional, args, strict=True))
        twins = self.twins(arrays)
        written = self.written | {first for name, first in twins if name in self.written}
        groups = _groups({name: array for name, array in arrays.items() if name not in dict(twins)}, written)
        for group in groups:
            values |= self.view_arguments({name: arrays[name] for name in group})
        if (twins, groups) not in self.made:
            with deep_recursion():
                kernel = reduce(_with_views, groups, reduce(_with_twin_merged, twins, self.kernel))
            self.made[twins, groups] = self.build(kernel), kernel.positional
        run, names = self.made[twins, groups]
        return run(*(values[name] for name in names))

    def is_valid(self, name: str, array: np.ndarray) -> bool:
        container = self.containers[name]
        if array.dtype.newbyteorder("=") != container.dtype or array.ndim != len(container.shape):
            return False
        has_shape = all(size.value in (None, actual) for size, actual in zip(container.shape, array.shape, strict=True))
        return has_shape and not (name in self.written and is_read_only(array))

    def twins(self, arrays: Arrays) -> tuple[Twin, ...]:
        firsts: dict[Any, str] = {}
        found = []
        for name, array in arrays.items():
            declared = tuple(size.value for size in self.containers[name].shape)
            key = address_of(array), array.shape, array.strides, array.dtype, is_read_only(array), declared
            if firsts.setdefault(key, name) != name:
                found.append((name, firsts[key]))
        return tuple(found)

    def view_arguments(self, arrays: Arrays) -> dict[str, Any]:
        """The flat memory that holds a group, and each array's place in it."""
        dtype = _memory_type([self.containers[name] for name in arrays])
        flat = span_of([np.asarray(array).squeeze() for array in arrays.values()], dtype)
        if flat is None or address_of(flat) % dtype.itemsize or not all(a.dtype.isnative for a in arrays.values()):
            raise ArgumentError(
                f"the arguments {' and '.join(map(repr, arrays))} of kernel {self.kernel.name!r} overlap in memory "
                "and one is written, but their elements do not line up. Pass a copy of one."
            )
        owner = min(arrays.values(), key=is_read_only)
        values: dict[str, Any] = {_memory_name(tuple(arrays)): cfg.target.beside(owner, flat)}
        for name, array in arrays.items():
            steps = [stride if size > 1 else 0 for size, stride in zip(array.shape, array.strides, strict=True)]
            layout = [address_of(array) - address_of(flat), *steps]
            values |= zip(_layout_names(self.containers[name]), (at // dtype.itemsize for at in layout), strict=True)
            values |= {str(size): actual for size, actual in zip(self.containers[name].shape, array.shape, strict=True)}
        return values


def _groups(arrays: Arrays, written: Set[str]) -> tuple[Group, ...]:
    """An array that only lies in the gaps of two that overlap is within their flat memory too, so it joins them."""
    near = near_pairs(arrays)
    shared = {a for a, b in near if (a in written or b in written) and share_memory(arrays[a], arrays[b])}
    return tuple(group for group in connected(near) if shared.intersection(group))


def _memory_type(containers: Sequence[ir.Container]) -> DType:
    """Arrays of several types share plain bits."""
    first = containers[0].dtype
    return first if all(one.dtype == first for one in containers) else np.dtype(f"u{first.itemsize}")


def _memory_name(group: Group) -> str:
    return f"{group[0]}@memory"


def _layout_names(container: ir.Container) -> list[str]:
    """The symbols for a view's start, and for its stride along each axis."""
    return [f"{container.name}@start", *(f"{container.name}@stride{axis}" for axis in range(len(container.shape)))]


def _with_twin_merged(kernel: Launchable, twin: Twin) -> Launchable:
    program, (name, first) = kernel.program, twin
    containers = {container.name: container for container in program.arguments}
    shapes = zip(containers.pop(name).shape, containers[first].shape, strict=True)
    sizes = {str(own): theirs for own, theirs in shapes if own.value is None}
    program = replace(
        program,
        arguments=tuple(containers.values()),
        symbols=tuple(symbol for symbol in program.symbols if symbol[0] not in sizes),
        body=with_values(relocated(program.body, name, first, lambda index: index), sizes),
    )
    return replace(kernel, program=program, positional=tuple(one for one in kernel.positional if one != name))


def _with_views(kernel: Launchable, group: Group) -> Launchable:
    program, name = kernel.program, _memory_name(group)
    containers = {container.name: container for container in program.arguments}
    memory = ir.Container(name, _memory_type([containers[one] for one in group]), (var(f"{name}_size"),), (ONE,))
    views, layouts, sizes, body = [], [], [], program.body
    for container in map(containers.pop, group):
        start, *strides = names = _layout_names(container)
        at = var(start) + total(var(ir.view_axis(axis)) * var(stride) for axis, stride in enumerate(strides))
        if container.dtype != memory.dtype:
            body = _kept_as_bits(body, container, memory.dtype)
        views.append(ir.View(replace(container, dtype=memory.dtype), ir.Element(name, (at,)), ()))
        layouts += names
        sizes += [size for size in container.shape if size.value is None]
    program = replace(
        program,
        arguments=(*containers.values(), memory),
        symbols=(*program.symbols, *((symbol, INT64) for symbol in (*layouts, *map(str, memory.shape)))),
        body=(*views, *body),
        assumed=(*program.assumed, *sizes),
    )
    kept = (one for one in kernel.positional if one not in group)
    return replace(kernel, program=program, positional=(*kept, name, *layouts, *map(str, sizes)))


def _kept_as_bits(body: ir.Block, container: ir.Container, bits: DType) -> ir.Block:
    """With the container's elements loaded and stored as unsigned integers."""
    names = (f"{container.name}@bits{number}" for number in count())

    def rewritten(block: ir.Block) -> Iterator[ir.Statement]:
        for statement in block:
            match statement:
                case ir.Load(name, source, dtype) if source.container == container.name:
                    yield ir.Load(raw := next(names), source, bits)
                    yield ir.Let(name, reinterpreted(ir.reference(raw, bits), dtype))
                case ir.Store(target, value, reduction) if target.container == container.name:
                    value = converted(value, container.dtype)
                    if reduction is not None:
                        yield ir.Load(raw := next(names), target, bits)
                        value = op(reduction, reinterpreted(ir.reference(raw, bits), container.dtype), value)
                    yield ir.Store(target, reinterpreted(value, bits))
                case _:
                    yield map_blocks(statement, lambda inner: tuple(rewritten(inner)))

    return tuple(rewritten(body))
