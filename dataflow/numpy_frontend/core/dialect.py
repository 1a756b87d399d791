"""The rules in which `dataflow.program` departs from `jit`, wherever the two share code.

Search for a rule's name to find where it applies. What only programs can write at all is in `programs/habits.py`.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """With no rule switched on, code means just what it means in NumPy."""

    # Any program

    ieee_floats: bool = False
    """`1 / x` and `math.sqrt(x)` give infinity or NaN where Python would raise."""
    unchecked_casts: bool = False
    """A store or `+=` converts as `astype` does, even if the value does not fit."""
    widened_variables: bool = False
    """A number that is `0` on one path and a float64 on another is a float64 on both."""
    no_wraparound: bool = False
    """An index such as `i - 1` or `idx[i]` raises where it is negative. `-1` and `-k` count from the end."""
    unit_array_is_number: bool = False
    """An array of one element serves as a number, and as the `out=` for one."""
    movable_unit_axes: bool = False
    """An assignment ignores axes of length 1, if the shapes would not fit otherwise."""
    masked_values: bool = False
    """`A[mask] = B` means `A[mask] = B[mask]`, if all three have one shape."""
    loose_ufunc_keywords: bool = False
    """`where=` needs no `out=`, and `initial=` may be an array."""
    fixed_objects: bool = False
    """The code is for one object and not for its class, and it is Python that builds new ones."""
    warns_of_python: bool = False
    """Any call that cannot be compiled is left to Python, the user's own too, and with a warning."""

    # A program's graph, which serves all sizes and stays as plain as the code

    checked_slices: bool = False
    """A slice's bound outside the array raises, where NumPy would clamp it."""
    declared_broadcasts: bool = False
    """Only an axis that is declared to be 1 is stretched."""
    memlets_check_bounds: bool = False
    """An index into a whole container needs no check of its own, since the graph checks its memlets."""
    reduce_nodes: bool = False
    """A reduction of an array in memory is a `Reduce` node."""
    floats_printed_by_c: bool = False
    """`print` shows a float with 17 digits, since a graph cannot ask Python for the shortest."""


NUMPY = Dialect()
PROGRAM = Dialect(
    ieee_floats=True,
    unchecked_casts=True,
    widened_variables=True,
    no_wraparound=True,
    unit_array_is_number=True,
    movable_unit_axes=True,
    masked_values=True,
    loose_ufunc_keywords=True,
    fixed_objects=True,
    warns_of_python=True,
)
PROGRAM_GRAPH = replace(
    PROGRAM,
    checked_slices=True,
    declared_broadcasts=True,
    memlets_check_bounds=True,
    reduce_nodes=True,
    floats_printed_by_c=True,
)
