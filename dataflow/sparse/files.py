"""Loads and saves tensors. A file's name tells its format, and whether to compress it."""

import codecs
import os
import zlib
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow import dtypes
from dataflow.sparse import frostt, matrix_market
from dataflow.sparse.tensors.formats import Levels, checked_shape
from dataflow.sparse.tensors.making import from_coordinates, from_dense
from dataflow.sparse.tensors.packing import Entries, sorted_entries
from dataflow.sparse.tensors.results import as_tensor
from dataflow.sparse.tensors.tensor import Tensor
from dataflow.sparse.text import Text
from dataflow.storage import FileFormatError
from dataflow.storage.atomic import write_atomically

_COMPRESSIONS = {".gz": ("gzip", b"\x1f\x8b"), ".bz2": ("bz2", b"BZh"), ".xz": ("lzma", b"\xfd7zXZ")}
"""By suffix: the module, and how such a file begins."""
_MATRIX_MARKET = (".mtx", ".mm")
_WIDEN = "Pass a dtype that can hold it."


def load(
    filename: str | os.PathLike[str],
    levels: Levels = None,
    axes: Sequence[int] | None = None,
    index_dtype: Any = None,
    *,
    dtype: Any = None,
    shape: int | Sequence[int] | None = None,
    first_index: int = 1,
) -> Tensor:
    """A Matrix Market or a FROSTT .tns file, compressed or not. Duplicates are summed.

    `shape` is for a .tns file that ends in empty slices, and `first_index=0` for a file that counts from 0.
    """
    if first_index not in (0, 1):
        raise ValueError(f"first_index must be 0 or 1, not {first_index!r}")
    text = Text(os.fspath(filename), _content(Path(filename)))
    wanted = None if dtype is None else dtypes.typeclass(dtype).dtype
    sizes = None if shape is None else checked_shape(shape)
    suffix, integers = _suffixes(filename)[0], wanted if wanted is not None and wanted.kind in "iu" else None
    if suffix in _MATRIX_MARKET or matrix_market.banner_line(text) is not None:
        entries = matrix_market.read(text, first_index, integers)
    else:
        entries = frostt.read(text, first_index, sizes, integers)
    if sizes not in (None, entries.shape):
        raise text.error(None, f"the file has the shape {entries.shape}, not {sizes}")
    if wanted is not None:
        entries = entries._replace(values=_converted(text, entries.values, wanted))
    _require_sums_fit(text, entries, first_index)
    return from_coordinates(entries.columns, entries.values, entries.shape, levels, axes, index_dtype)


def save(filename: str | os.PathLike[str], tensor: Any) -> None:
    """As .mtx or .tns, with .gz, .bz2 or .xz after it to compress. It takes SciPy's and NumPy's arrays too."""
    suffix, compression = _suffixes(filename)
    if suffix not in (*_MATRIX_MARKET, ".tns"):
        raise ValueError(
            f"the name {os.fspath(filename)!r} tells no format. End it in .mtx or .tns, then .gz if you like."
        )
    stored = as_tensor("tensor", tensor) or from_dense(tensor)
    content = (frostt if suffix == ".tns" else matrix_market).write(stored).encode()
    if compression:
        content = import_module(_COMPRESSIONS[compression][0]).compress(content)
    write_atomically(filename, content)


def _suffixes(filename: str | os.PathLike[str]) -> tuple[str, str]:
    """The suffix for the format, and the one for the compression."""
    *_, before, last = "", "", *(suffix.lower() for suffix in Path(filename).suffixes)
    return (before, last) if last in _COMPRESSIONS else (last, "")


def _content(path: Path) -> str:
    content = path.read_bytes()
    for name, mark in _COMPRESSIONS.values():
        if content.startswith(mark):
            module = import_module(name)
            try:
                content = module.decompress(content)
            except (OSError, EOFError, ValueError, zlib.error, getattr(module, "LZMAError", OSError)) as error:
                raise FileFormatError(
                    f"{path}: it is compressed with {name}, but damaged or cut short: {error}"
                ) from None
    if content[257:262] == b"ustar" or content.startswith(b"PK\x03\x04"):
        raise FileFormatError(f"{path}: this is an archive. Unpack it, and load the .mtx or .tns file inside.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")  # only comments hold more than ASCII


def _converted(text: Text, values: np.ndarray, dtype: DType) -> np.ndarray:
    """Rounding to a float is the only change allowed."""
    with np.errstate(all="ignore"):
        converted = (values if dtype.kind == "c" else values.real).astype(dtype)
    if dtype.kind in "biu":
        changed = converted != values
    else:
        changed = (values.imag != 0) & (dtype.kind != "c")
        for part in (np.real, np.imag):
            changed |= np.isinf(part(converted)) & np.isfinite(part(values))
    if changed.any():
        raise text.error(None, f"the value {values[np.argmax(changed)]} cannot be held as {dtype}. {_WIDEN}")
    return converted


def _require_sums_fit(text: Text, entries: Entries, first_index: int) -> None:
    """Entries at one place are summed, which must neither wrap round nor overflow."""
    columns, values, shape = entries
    if values.dtype.kind == "b":
        return
    limits: Any = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    with np.errstate(over="ignore"):
        if np.abs(values.astype(np.result_type(values, float))).sum() < float(limits.max) / 2:
            return
    if values.dtype.kind in "iu":
        places, sums, _ = sorted_entries(columns, values.astype(object), shape)
        lost = (sums < limits.min) | (sums > limits.max)
    else:
        places, sums, _ = sorted_entries(columns, values, shape)
        lost = ~np.isfinite(sums) & sorted_entries(columns, np.isfinite(values), shape, "logical_and")[1]
    if lost.any():
        place = " ".join(str(column[np.argmax(lost)] + first_index) for column in places)
        raise text.error(None, f"the sum of the entries at {place} cannot be held as {values.dtype}. {_WIDEN}")
