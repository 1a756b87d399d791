"""Lines of numbers in a text file: read quickly, and read again with care where that fails, to say which line did."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import compress, islice

import numpy as np

from codegen.expr import INT64, DType
from dataflow.compiler.algebra.parse import excerpt
from dataflow.storage import FileFormatError

_COMMENT = re.compile(r"[%#].*")
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d{1,4})?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_SHAPE_COMMENT = re.compile(r"\s*[%#]\s*shape:((?:\s+\d+)+)\s*")
_END_OF_FILE = "\x1a"


class Text:
    """Lines count from 0 here, and from 1 in messages."""

    def __init__(self, name: str, content: str) -> None:
        self.name, self.lines = name, re.sub(r"\r+\n?", "\n", content.rstrip(_END_OF_FILE)).split("\n")

    def error(self, line: int | None, message: str) -> FileFormatError:
        return FileFormatError(f"{self.name}{'' if line is None else f', line {line + 1}'}: {message}")

    def rows(self, start: int = 0) -> Iterator[tuple[int, list[str]]]:
        """The lines that hold more than a comment, in words."""
        for line in range(start, len(self.lines)):
            if words := _COMMENT.sub("", self.lines[line]).split():
                yield line, words

    def line_of(self, row: int, start: int) -> int:
        return next(islice(self.rows(start), row, None))[0]

    def told_shape(self) -> tuple[int, ...] | None:
        """That of a comment such as `# shape: 3 4` before the first row, which `save` writes."""
        for line in range(next(self.rows(), (len(self.lines),))[0]):
            if found := _SHAPE_COMMENT.fullmatch(self.lines[line]):
                return tuple(self.sizes(line, found[1].split()))
        return None

    def number(self, line: int, word: str, dtype: DType) -> int | float:
        """Also as Fortran writes it, `1.5D+03`; and an integer also as `2.0`."""
        if not _NUMBER.fullmatch(word):
            hint = " Put spaces between numbers, and use a decimal point." if re.search("[,;]", word) else ""
            raise self.error(line, f"{excerpt(word)} is not a number.{hint}")
        plain = word.lower().replace("d", "e")
        if dtype.kind == "f":
            if math.isinf(value := float(plain)) and "inf" not in plain:
                raise self.error(line, f"{excerpt(word)} is too large for {dtype}")
            return value
        exact, limits = Decimal(plain), np.iinfo(dtype)
        if not exact.is_finite() or exact != exact.to_integral_value() or not limits.min <= exact <= limits.max:
            raise self.error(line, f"{excerpt(word)} is not a whole number that fits in {dtype}")
        return int(exact)

    def sizes(self, line: int, words: Sequence[str]) -> list[int]:
        found = [int(self.number(line, word, INT64)) for word in words]
        if not all(0 <= size <= 2**62 for size in found):
            raise self.error(line, f"sizes must be from 0 to 2**62, not {' '.join(words)}")
        return found

    def columns(self, start: int, dtypes: Sequence[DType], meaning: str, comment: str) -> list[np.ndarray]:
        """All rows from a line on. `meaning` says what each must hold, and `comment` is the usual mark of one."""
        record = np.dtype([(f"column{at}", dtype) for at, dtype in enumerate(dtypes)])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")  # older versions of NumPy only warn when they cut 1.5 down to 1
                table = np.loadtxt(self.lines[start:], record, comments=comment, ndmin=1)
        except (ValueError, OverflowError, Warning):
            table = np.array([self._row(line, words, dtypes, meaning) for line, words in self.rows(start)], record)
        columns = [table[name].copy() for name in record.names or ()]
        if (infinite := np.any([np.isinf(column) for column in columns], axis=0)).any():
            for line, words in compress(self.rows(start), infinite):  # NumPy takes 1e999 for infinity
                self._row(line, words, dtypes, meaning)
        return columns

    def _row(self, line: int, words: list[str], dtypes: Sequence[DType], meaning: str) -> tuple[int | float, ...]:
        numbers = tuple(self.number(line, word, dtype) for word, dtype in zip(words, dtypes, strict=False))
        if len(words) != len(dtypes):
            raise self.error(line, f"{excerpt(' '.join(words))} has {len(words)} fields, but an entry is {meaning}")
        return numbers

    def from_zero(self, start: int, columns: Sequence[np.ndarray], shape: Sequence[int], first: int) -> None:
        """Makes coordinates that count from `first` count from 0, in place."""
        for axis, (column, size) in enumerate(zip(columns, shape, strict=True)):
            if (outside := (column < first) | (column >= size + first)).any():
                found = column[row := int(np.argmax(outside))]
                raise self.error(
                    self.line_of(row, start),
                    f"the coordinate {found} on axis {axis} is outside {first} to {size + first - 1}."
                    + (" If this file counts from 0, pass first_index=0." if found == 0 else ""),
                )
            column -= first


def written(head: Sequence[str], columns: Sequence[np.ndarray]) -> str:
    """Numbers get as many digits as they need to be read back exactly."""
    words = [map(repr, (column.astype(np.uint8) if column.dtype == bool else column).tolist()) for column in columns]
    return "\n".join([*head, *map(" ".join, zip(*words, strict=True)), ""])
