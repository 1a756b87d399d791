"""NumPy's functions and methods. Importing this package enters them in the table."""

from dataflow.numpy_frontend.library import (  # noqa: F401
    arranging,
    creation,
    einsum,
    formulas,
    histograms,
    linalg,
    products,
    ranges,
    reductions,
    searching,
    statistics,
    ufuncs,
    views,
)
