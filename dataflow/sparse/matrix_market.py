"""The Matrix Market exchange format."""

import math
import re

import numpy as np

from codegen.expr import FLOAT64, INT64, UINT64, DType
from dataflow.sparse.tensors.packing import Entries
from dataflow.sparse.tensors.tensor import Tensor, columns_of
from dataflow.sparse.text import Text, written

_BANNER = re.compile(r"\s*%+\s*matrix ?market\b(.*)", re.IGNORECASE)
_EXAMPLE = "%%MatrixMarket matrix coordinate real general"
_FIELDS = {
    "real": [FLOAT64], "double": [FLOAT64], "complex": [FLOAT64, FLOAT64], "integer": [INT64],
    "unsigned-integer": [UINT64], "pattern": [],
}  # fmt: skip
_MIRRORS = {"symmetric": np.positive, "skew-symmetric": np.negative, "hermitian": np.conjugate}
_CHOICES = (("matrix", "vector"), ("coordinate", "array"), tuple(_FIELDS), ("general", *_MIRRORS))


def banner_line(text: Text) -> int | None:
    first_row = next(text.rows(), (len(text.lines),))[0]
    found = [line for line in range(first_row) if _BANNER.match(text.lines[line])]
    return next((line for line in found if text.lines[line].lstrip().startswith("%%")), found[0] if found else None)


def _banner(text: Text) -> tuple[int, list[str]]:
    """Its line, and a word from each of `_CHOICES`."""
    if (line := banner_line(text)) is None:
        raise text.error(0, f"a Matrix Market file begins with a line such as {_EXAMPLE!r}")
    words = _BANNER.sub(r"\1", text.lines[line]).lower().replace("_", "-").split()
    words += ["general"] * (len(words) == 3)
    if len(words) != len(_CHOICES):
        raise text.error(line, f"the first line must have four words after its mark, as in {_EXAMPLE!r}")
    for word, choices in zip(words, _CHOICES, strict=True):
        if word not in choices:
            raise text.error(line, f"{word!r} is not one of {', '.join(choices)}")
    if words[1:3] == ["array", "pattern"]:
        raise text.error(line, "an array lists every value, so it cannot be a pattern")
    if words[2:] == ["unsigned-integer", "skew-symmetric"]:
        raise text.error(line, "a skew-symmetric matrix has negative entries, so it cannot be unsigned. Write integer.")
    return line, words


def read(text: Text, first: int, integers: DType | None) -> Entries:
    """Real values are read as `integers`, if that is given, so that none is rounded on the way."""
    top, (kind, layout, field, symmetry) = _banner(text)
    rank, is_array = 2 if kind == "matrix" else 1, layout == "array"
    line, words = next(text.rows(top), (len(text.lines) - 1, []))
    if len(words) != rank + (not is_array):
        names = ["rows", "columns"][:rank] + ["entries"] * (not is_array)
        raise text.error(line, f"expected the numbers of {', '.join(names)}, but found {' '.join(words)!r}")
    sizes = text.sizes(line, words)
    shape, start, kinds = tuple(sizes[:rank]), line + 1, _FIELDS[field]
    if integers is not None and kinds == [FLOAT64]:
        kinds = [integers]
    if symmetry != "general" and shape != (shape[0], shape[0]):
        raise text.error(line, f"a {symmetry} matrix must be square, not of shape {shape}")
    own = ["its row", "its column"][: 0 if is_array else rank]
    meaning = ", ".join(own + [[], ["its value"], ["its real part", "its imaginary part"]][len(kinds)])
    table = text.columns(start, [*[INT64] * len(own), *kinds], f"{meaning}, as the first line says {field}", "%")
    _require_count(text, line, len(table[0]), _array_length(shape, symmetry) if is_array else sizes[-1])
    columns, values = table[: len(own)], _values(table[len(own) :], len(table[0]))
    if is_array:
        columns = _array_coordinates(shape, symmetry)
    else:
        text.from_zero(start, columns, shape, first)
    if symmetry != "general":
        columns, values = _mirrored(text, start, columns, values, symmetry)
    if shape[1:] == (1,) and text.told_shape() == shape[:1]:  # a vector, saved as a column
        columns, shape = columns[:1], shape[:1]
    kept = values != 0 if is_array else slice(None)
    return Entries([column[kept] for column in columns], values[kept], shape)


def _require_count(text: Text, line: int, found: int, announced: int) -> None:
    if found > announced:
        message = f"this is entry {announced + 1}, but line {line + 1} announces only {announced}"
        raise text.error(text.line_of(announced, line + 1), message)
    if found < announced:
        raise text.error(line, f"this announces {announced} entries, but the file ends after {found}. Is it cut short?")


def _values(parts: list[np.ndarray], count: int) -> np.ndarray:
    if len(parts) == 2:
        return np.stack(parts, axis=1).view(np.complex128)[:, 0]  # arithmetic would spread an infinity as NaN
    return parts[0] if parts else np.ones(count)


def _array_length(shape: tuple[int, ...], symmetry: str) -> int:
    if symmetry == "general":
        return math.prod(shape)
    return shape[0] * (shape[0] + (-1 if symmetry == "skew-symmetric" else 1)) // 2


def _array_coordinates(shape: tuple[int, ...], symmetry: str) -> list[np.ndarray]:
    """Column by column; of a symmetric matrix, only the lower triangle."""
    if symmetry == "general":
        return list(np.unravel_index(np.arange(math.prod(shape)), [max(size, 1) for size in shape], order="F"))
    return list(np.triu_indices(shape[0], int(symmetry == "skew-symmetric"))[::-1])


def _mirrored(
    text: Text, start: int, coordinates: list[np.ndarray], values: np.ndarray, symmetry: str
) -> tuple[list[np.ndarray], np.ndarray]:
    """Either triangle may be given, but an entry given in both would silently count twice."""
    rows, columns = coordinates
    apart, mirrors = rows != columns, _MIRRORS[symmetry](values)
    if symmetry == "skew-symmetric" and values.dtype.kind in "iu":
        wraps = (values != 0) & (np.sign(mirrors) == np.sign(values))
        if wraps.any():
            at = int(np.argmax(wraps))
            message = f"the mirror image of this entry is {-int(values[at])}, which {values.dtype} cannot hold"
            raise text.error(text.line_of(at, start), f"{message}. Read the values as reals.")
    if (wrong := ~apart & _unfit_for_diagonal(values, symmetry)).any():
        must = "zero" if symmetry == "skew-symmetric" else "real"
        raise text.error(text.line_of(int(np.argmax(wrong)), start), f"the diagonal of a {symmetry} matrix is {must}")
    if (rows < columns).any() and (rows > columns).any():
        seen: set[tuple[int, int]] = set()
        for at, (row, column) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
            if row != column and (column, row) in seen:
                message = f"a {symmetry} matrix lists one triangle, but this entry's mirror image is listed too"
                raise text.error(text.line_of(at, start), f"{message}. If both are, make the first line say general.")
            seen.add((row, column))
    both = [np.concatenate([rows, columns[apart]]), np.concatenate([columns, rows[apart]])]
    return both, np.concatenate([values, mirrors[apart]])


def _unfit_for_diagonal(values: np.ndarray, symmetry: str) -> np.ndarray:
    """A hermitian diagonal may hold the rounding errors of whatever computed it.

    Those are single precision of the entry itself, or double precision of the largest, where terms have cancelled.
    """
    if symmetry != "hermitian" or values.dtype.kind != "c":
        return np.asarray((values != 0) & (symmetry == "skew-symmetric"))
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.asarray(np.abs(values.imag) > np.maximum(1e-5 * np.abs(values.real), 1e-15 * largest))


def write(tensor: Tensor) -> str:
    """Few readers take the format's own vectors. So a vector becomes one column, and a comment tells its shape."""
    if tensor.ndim not in (1, 2):
        raise ValueError(f"Matrix Market holds matrices and vectors, not {tensor.ndim} axes. Save it as .tns.")
    values = tensor.values
    field = {"f": "real", "c": "complex"}.get(values.dtype.kind, "integer")
    field = "unsigned-integer" if values.dtype == UINT64 else field
    head, columns = [f"%%MatrixMarket matrix coordinate {field} general"], columns_of(tensor)
    if tensor.ndim == 1:
        head.append(f"% shape: {tensor.shape[0]}")
        columns.append(np.zeros_like(columns[0]))
    rows, width, *_ = *tensor.shape, 1
    parts = [values.real, values.imag] if field == "complex" else [values]
    return written([*head, f"{rows} {width} {tensor.nnz}"], [*(column + 1 for column in columns), *parts])
