"""The .tns format of FROSTT: a line for each entry, with its coordinates and then its value."""

import re
from itertools import islice

import numpy as np

from codegen.expr import FLOAT64, INT64, UINT64, DType
from dataflow.sparse.tensors.formats import LONGEST_SPARSE_AXIS
from dataflow.sparse.tensors.packing import Entries
from dataflow.sparse.tensors.tensor import Tensor, columns_of
from dataflow.sparse.text import Text, written

_INTEGER = re.compile(r"[-+]?\d{1,20}")


def read(text: Text, first: int, shape: tuple[int, ...] | None, integers: DType | None) -> Entries:
    """Values are read as `integers`, if that is given."""
    dtype = FLOAT64 if integers is None else integers
    start, told, count = _header(text)
    shape = told if shape is None else shape
    line, words = next(text.rows(start), (start, []))
    if shape is None and len(words) < 2:
        if words:
            text.number(line, words[0], dtype)
            raise text.error(line, "an entry needs its coordinates and then its value, with spaces between them")
        raise text.error(None, "there are no entries, so the shape is unknown. Pass shape=.")
    rank = len(words) - 1 if shape is None else len(shape)
    *columns, values = text.columns(line, [*[INT64] * rank, dtype], f"{rank} coordinates and a value", "#")
    if integers is None and (np.abs(values) >= 2**53).any():
        values = _unrounded([words[-1] for _, words in text.rows(line)], values)
    if count is not None and count != len(values):
        raise text.error(text.line_of(0, 0), f"this announces {count} entries, but the file has {len(values)}")
    if shape is None:
        shape = tuple(min(max(1, int(column.max()) + 1 - first), LONGEST_SPARSE_AXIS) for column in columns)
    text.from_zero(line, columns, shape, first)
    return Entries(columns, values, shape)


def _unrounded(words: list[str], floats: np.ndarray) -> np.ndarray:
    """A file of integers is read as such if floats would change one of them."""
    if all(map(_INTEGER.fullmatch, words)) and (exact := list(map(int, words))) != floats.tolist():
        for dtype in (INT64, UINT64):
            if np.iinfo(dtype).min <= min(exact) and max(exact) <= np.iinfo(dtype).max:
                return np.array(exact, dtype)
    return floats


def _header(text: Text) -> tuple[int, tuple[int, ...] | None, int | None]:
    """Where the entries start, the shape if the file tells it, and the number of entries if it tells that.

    Many tools put two lines first: the rank, with or without the number of entries, and then the shape.
    """
    rows = list(islice(text.rows(), 3))
    if len(rows) > 1 and len(head := rows[0][1]) <= 2 and head[0] == str(rank := len(rows[1][1])):
        is_followed = len(rows[2][1]) == rank + 1 if len(rows) > 2 else rank != 2 or head[1:] in ([], ["0"])
        if is_followed:
            count = text.sizes(rows[0][0], head[1:])
            return rows[1][0] + 1, tuple(text.sizes(*rows[1])), count[0] if count else None
    return 0, text.told_shape(), None


def write(tensor: Tensor) -> str:
    """The shape goes in a comment, which other readers skip. Without it, empty slices at the far ends would be lost."""
    if tensor.dtype.kind == "c" or tensor.ndim == 0:
        raise ValueError(f"a .tns file holds real values and at least one axis, so not {tensor}. Try .mtx.")
    head = [f"# shape: {' '.join(map(str, tensor.shape))}"]
    return written(head, [*(column + 1 for column in columns_of(tensor)), tensor.values])
