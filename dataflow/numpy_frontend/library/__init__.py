"""NumPy's functions and methods. Importing this package enters them in the table."""

from dataflow.numpy_frontend.library import (  # noqa: F401
    arranging,
    creation,
    einsum,
    formulas,
    histograms,
    joining,
    linalg,
    positions,
    products,
    ranges,
    reductions,
    running,
    searching,
    statistics,
    ufuncs,
    views,
)
