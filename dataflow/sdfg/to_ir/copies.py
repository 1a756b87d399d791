"""Copies between memlets, as maps. Library nodes expand with the same parts."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from codegen.expr import Expr, all_of, op
from dataflow.compiler.algebra import ZERO, Facts, Poly, Span, maximum, multiplied, total
from dataflow.compiler.algebra.boxes import Answer, intersects
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.emitter import Emitter, Scope
from dataflow.compiler.python.typed import CodeError
from dataflow.sdfg.to_ir.ports import Port
from dataflow.sdfg.to_ir.ports import each as each

Positions = Sequence[Poly]
Place = Callable[[Positions], ir.Element]


def pairing(emitter: Emitter, sizes: list[Poly], what: str, target: Port) -> Place:
    """The target's element for each position in `sizes`, both in row-major order. Checks that the counts agree."""
    wanted = target.wide_sizes
    if sizes != wanted:
        difference = multiplied(sizes) - multiplied(wanted)
        occupied = Facts().given(*(size - 1 for size in (*sizes, *wanted) if not size.is_constant))
        has = [multiplied(maximum(0, size) for size in side) for side in (sizes, wanted)]
        if occupied.implies(difference - 1) or occupied.implies(-difference - 1):
            raise CodeError(
                f"{what} has {multiplied(sizes)} elements, but {target.origin.spelling} has {multiplied(wanted)}. "
                "Make the two subsets the same size."
            )
        message = (f"moves {what} to {target.origin.spelling}, but their sizes are ", has[0], " and ", has[1])
        emitter.check(op("equal", *map(ir.Index, has)), ValueError, *message)
    if sizes == wanted or len(sizes) == len(wanted) == 1:
        return target.at
    strides = ir.row_major(tuple(sizes))
    return lambda positions: target.at_flat(total(at * stride for at, stride in zip(positions, strides, strict=True)))


def may_be_same_shape(sizes: list[Poly], wanted: list[Poly]) -> Expr | None:
    """The condition that two shapes of several dimensions are equal, if only the symbols' values can tell."""
    if len(sizes) != len(wanted) or len(sizes) < 2 or Counter(sizes) == Counter(wanted):
        return None
    pairs = [(a, b) for a, b in zip(sizes, wanted, strict=True) if a != b]
    if any((a - b).is_constant for a, b in pairs):
        return None
    return all_of(*(op("equal", ir.Index(a), ir.Index(b)) for a, b in pairs))


def spare_like(emitter: Emitter, port: Port) -> Port:
    shape = tuple(maximum(0, size) for size in port.sizes)
    container = ir.Container(emitter.fresh("spare"), port.container.dtype, shape, ir.row_major(shape))
    emitter.emit(ir.Allocate(container, emitter.origin))
    return replace(port, container=container, box=tuple(map(Span.of_size, port.sizes)), wcr=None)


def detached(emitter: Emitter, source: Port, target: Port) -> Port:
    """The source, or a copy of it if writing the target could change it."""
    if emitter.root_of(source.container.name) != emitter.root_of(target.container.name):
        return source
    if source.container is target.container and intersects(source.box, target.box) is Answer.REFUTED:
        return source
    spare = spare_like(emitter, source)
    copy(emitter, source, spare)
    return spare


def copy(emitter: Emitter, source: Port, target: Port) -> None:
    streams = [port for port in (source, target) if port.container.kind == "stream"]
    if any(port.wide_axes for port in streams):
        raise CodeError("a copy takes one stream at a time. Narrow the memlet to one of the array's streams.")
    if source.container.kind == "stream":
        _drain(emitter, source, target)
        return
    source = detached(emitter, source, target) if source.wide_axes else source

    def move(place: Place) -> None:
        with each(emitter, source.wide_sizes) as at:
            target.write(emitter, place(at), emitter.load("value", source.at(at)))

    if streams:
        move(lambda _: target.at())
        return
    in_order = pairing(emitter, source.wide_sizes, source.origin.spelling, target)
    if (same := may_be_same_shape(source.wide_sizes, target.wide_sizes)) is None:
        move(in_order)
    else:  # two names for one shape are far likelier than a reshape, and need no division for each element
        Scope(emitter).branch(same, (), lambda: move(target.at), lambda: move(in_order))


def _drain(emitter: Emitter, stream: Port, target: Port) -> None:
    length = stream.length(emitter)
    into_stream = target.container.kind == "stream"
    if not into_stream:
        room = multiplied(maximum(0, size) for size in target.sizes)
        message = ("drains ", length, f" elements into {target.origin.spelling}, which holds ", room, ". Enlarge it.")
        emitter.check(non_negative(room - length), IndexError, *message)
    with emitter.counted("k", Span(ZERO, length - 1)) as position:
        target.write(emitter, target.at() if into_stream else target.at_flat(position), stream.pop(emitter, "value"))
