"""What all random programs have in common.

A case has `check()`, which raises if the library gets it wrong; `smaller()`, which yields simpler cases like it; and a
text that shows the program.
"""

import io
import os
import re
import tempfile
from contextlib import contextmanager

import numpy as np
from numpy_support import defined

from dataflow.numpy_frontend import UnsupportedError


class SkippedError(Exception):
    """The program has no sure meaning, or the library refuses it before running anything."""


def shrunk(case, fails):
    """A case that fails, and of which no smaller one does."""
    while (simpler := next(filter(fails, case.smaller()), None)) is not None:
        case = simpler
    return case


def with_fewer_lines(lines):
    """Indented source without one statement, or with a compound statement replaced by its body."""
    depths = [len(line) - len(line.lstrip()) for line in lines]
    for start, depth in enumerate(depths):
        end = next((at for at in range(start + 1, len(lines)) if depths[at] <= depth), len(lines))
        yield lines[:start] + lines[end:]
        if end > start + 1:
            yield (*lines[:start], *(line[4:] for line in lines[start + 1 : end]), *lines[end:])


def compiled_source(source):
    try:
        return compile(source, "<reference>", "exec")
    except SyntaxError:
        raise SkippedError("it is no Python") from None


def numpy_reference(source):
    """The function, with each array that is assigned to a part of another copied first.

    NumPy means to do that where the two overlap, but not all versions do for vectors with different strides.
    """
    copying = re.sub(r"^(.*\] = )(.*)$", r"\1copied(\2)", source, flags=re.MULTILINE)
    return defined(f"copied = lambda value: value.copy() if isinstance(value, np.ndarray) else value\n{copying}")


def exact_dtype(wish, results_in):
    """Floats hold these programs' whole numbers exactly, in any order of adding, if float32 already does.

    Otherwise integers are used, whose sums wrap alike in any order.
    """
    if wish == "float64":
        wide, narrow = results_in("float64"), results_in("float32")
        if not all(np.array_equal(a, b) and np.all(np.abs(a) < 2**24) for a, b in zip(wide, narrow, strict=True)):
            return "int64"
    return wish


@contextmanager
def captured_output():
    """What is written to the process's standard output is in the yielded buffer once the block has ended."""
    with tempfile.TemporaryFile("w+") as file:
        usual, text = os.dup(1), io.StringIO()
        os.dup2(file.fileno(), 1)
        try:
            yield text
        finally:
            os.dup2(usual, 1)
            os.close(usual)
            file.seek(0)
            text.write(file.read())


@contextmanager
def skipped_if_refused():
    """A refusal is no wrong answer. The long fuzz lists them, and fails if there are many."""
    try:
        yield
    except UnsupportedError as error:
        raise SkippedError(f"refused: {str(error).splitlines()[0].partition(': ')[2]}") from None
