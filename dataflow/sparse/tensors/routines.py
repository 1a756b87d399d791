"""Compiled routines for large tensors: a test of a compressed level, and transposition by counting sorts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from codegen.expr import INT64, Const, DType, Expr, all_of, cast, op
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, maximum, minimum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import Typed
from dataflow.dtypes import ScheduleType
from dataflow.runtime.build import compiled
from dataflow.sparse.tensors import packing
from dataflow.sparse.tensors.formats import Format
from dataflow.sparse.tensors.packing import Arrays, Columns

WORTH_COMPILING = 1 << 17
_KEYS_PER_ENTRY = 4
_FINDINGS = ("falls", "greatest", "least", "allowed_falls", "falling_positions")
_BLOCKS = 64


class _Routine(Emitter):
    """Writes a function whose arguments are vectors, each given by its type and length. Its accesses are unchecked."""

    def __init__(self, vectors: Mapping[str, tuple[DType, Poly]]) -> None:
        super().__init__()
        for name, (dtype, length) in vectors.items():
            self.containers[name] = ir.Container(self.fresh(name), dtype, (length,), (ONE,))

    def read(self, vector: str, at: Poly) -> Expr:
        return self.load("item", ir.Element(vector, (at,))).expr

    def position(self, value: Expr) -> Poly:
        return self.index(Typed(value), "a position")

    def store(self, vector: str, at: Poly, value: Expr, reduction: str | None = None) -> None:
        self.emit(ir.Store(ir.Element(vector, (at,)), cast(value, self.containers[vector].dtype), reduction))

    def finished(self, name: str, what: str, *symbols: str) -> Callable[..., None]:
        body = (ir.Region("sparse", tuple(self.block), ir.Origin(f"the {what} of a sparse operand")),)
        program = ir.Program(name, tuple(self.containers.values()), tuple((one, INT64) for one in symbols), body)
        return compiled(program, list(self.containers))


def is_sound_and_sorted(positions: np.ndarray, coordinates: np.ndarray, size: int) -> bool:
    """Tests a level with at least two coordinates. They are sorted if they only ever fall where a fibre begins.

    SciPy's arrays can change at any time, so each call that takes one has to run this.
    """
    if positions[0] != 0 or positions[-1] != len(coordinates) or positions.dtype != coordinates.dtype:
        return False
    found = np.array([0, coordinates[0], coordinates[0], 0, 0], coordinates.dtype)
    _screen(coordinates.dtype)(positions, coordinates, *found[:, None])
    falls, greatest, least, allowed_falls, falling_positions = found.tolist()
    return bool(falls == allowed_falls and not falling_positions and least >= 0 and greatest < size)


@cache
def _screen(dtype: DType) -> Callable[..., None]:
    """Works block by block, so that the loop over fibres finds their first coordinates in the cache."""
    fibres, entries = var("fibres"), var("entries")
    lengths = {"positions": fibres + 1, "coordinates": entries} | dict.fromkeys(_FINDINGS, ONE)
    code = _Routine({name: (dtype, length) for name, length in lengths.items()})

    def clamped(position: Expr, most: Poly) -> Poly:  # the positions are not known to be sound yet
        return maximum(1, minimum(code.position(position), most))

    first, stop = (minimum((var("block") + at) * (fibres // _BLOCKS + 1), fibres) for at in (0, 1))
    with code.nested() as block:
        low, high = (clamped(code.read("positions", at), entries) for at in (first, stop))
        with code.counted("entry", Span(low, high - 1)) as entry:
            coordinate = code.read("coordinates", entry)
            code.store("falls", ZERO, op("less_equal", coordinate, code.read("coordinates", entry - 1)), "add")
            code.store("greatest", ZERO, coordinate, "maximum")
            code.store("least", ZERO, coordinate, "minimum")
        with code.counted("fibre", Span(first, stop - 1)) as fibre:
            begin, end = code.read("positions", fibre), code.read("positions", fibre + 1)
            entry = clamped(begin, entries - 1)
            falls = op("less_equal", code.read("coordinates", entry), code.read("coordinates", entry - 1))
            is_allowed = all_of(op("less", begin, end), op("greater", begin, Const(0, dtype)), falls)
            code.store("allowed_falls", ZERO, is_allowed, "add")
            code.store("falling_positions", ZERO, op("less", end, begin), "add")
    code.emit(ir.Map((("block", Span.of_size(_BLOCKS)),), tuple(block), ScheduleType.CPU_Multicore))
    return code.finished("screen", "test", "fibres", "entries")


def transposed(
    columns: Columns, values: np.ndarray, shape: Sequence[int], axes: Sequence[int], format: Format
) -> Arrays | None:
    """Takes a column for each axis, sorted by `axes` and without duplicates. None where a plain sort is the better."""
    new = format.axes
    moved = next(count for count in range(len(new) + 1) if [a for a in axes if a in new[count:]] == list(new[count:]))
    if not moved or len(values) < max(WORTH_COMPILING, *(shape[axis] / _KEYS_PER_ENTRY for axis in new[:moved])):
        return None
    levels = [columns[axis].astype(format.index_dtype, copy=False) for axis in new]
    for level in reversed(range(moved)):
        starts, (*levels, values) = _by_key(levels.pop(level), shape[new[level]], [*levels, values])
        if format.levels == ("dense", "compressed"):
            return {"positions1": starts, "coordinates1": levels[0], "values": values}
        levels.insert(level, np.repeat(np.arange(len(starts) - 1, dtype=starts.dtype), np.diff(starts)))
    return packing.packed(levels, values, [shape[axis] for axis in new], format)


def _by_key(keys: np.ndarray, size: int, arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Where each key's entries start, and the arrays in that order. It is stable."""
    starts, results = np.zeros(size + 2, keys.dtype), [np.empty(len(keys), array.dtype) for array in arrays]
    _sorter(keys.dtype, *(array.dtype for array in arrays))(keys, starts, *arrays, *results)
    return starts[:-1], results


@cache
def _sorter(index_dtype: DType, *dtypes: DType) -> Callable[..., None]:
    entries, size, one = var("entries"), var("size"), Const(1, index_dtype)
    moved = {f"{role}{at}": (dtype, entries) for role in ("source", "result") for at, dtype in enumerate(dtypes)}
    code = _Routine({"keys": (index_dtype, entries), "starts": (index_dtype, size + 2)} | moved)
    # Key k is counted in starts[k + 2]. The prefix sum puts its start in starts[k + 1], which placing the entries
    # advances to the start of key k + 1.
    with code.counted("counted", Span.of_size(entries)) as entry:
        code.store("starts", code.position(code.read("keys", entry)) + 2, one, "add")
    with code.counted("key", Span.of_size(size)) as key:
        code.store("starts", key + 2, code.read("starts", key + 1), "add")
    with code.counted("entry", Span.of_size(entries)) as entry:
        slot = code.position(code.read("keys", entry)) + 1
        position = code.position(code.read("starts", slot))
        code.store("starts", slot, one, "add")
        for at in range(len(dtypes)):
            code.store(f"result{at}", position, code.read(f"source{at}", entry))
    return code.finished("transpose", "transposition", "entries", "size")
