"""NumPy arrays from the library's shapes and types."""

from __future__ import annotations

from typing import Any

import numpy as np

from dataflow import dtypes
from dataflow.symbolic import evaluate


def ndarray(shape: Any, dtype: Any = dtypes.float64, order: Any = "C") -> np.ndarray:
    """A NumPy array of zeros. The sizes may be sympy numbers."""
    sizes = shape if isinstance(shape, list | tuple) else [shape]
    return np.zeros(evaluate(sizes, {}), dtypes.typeclass(dtype).dtype, order)
