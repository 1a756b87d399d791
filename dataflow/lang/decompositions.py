"""The singular value and polar decompositions of small matrices, written in the kernel language itself."""

from itertools import combinations
from typing import Any

from dataflow.lang.functions import select, sqrt
from dataflow.lang.iteration import serialize, static, static_assert
from dataflow.lang.kernels import func
from dataflow.lang.matrix import Matrix
from dataflow.lang.types import template

_SWEEPS = {1: 0, 2: 2, 3: 6}


@func
def _turn(matrix: template, p: template, q: template, cos: Any, sin: Any) -> None:
    """Rotate two columns."""
    for k in static(range(matrix.n)):  # type: ignore[attr-defined]
        a, b = matrix[k, p], matrix[k, q]  # type: ignore[index]
        matrix[k, p], matrix[k, q] = cos * a + sin * b, cos * b - sin * a  # type: ignore[index]


def _product(matrix: Matrix, p: int, q: int) -> Any:
    """Of two columns."""
    return sum(matrix[k, p] * matrix[k, q] for k in range(matrix.n))


def _direction(x: Any, y: Any) -> tuple[Any, Any]:
    """The cosine and the sine of the angle of a vector; those of 0 if it has no length."""
    length = sqrt(x * x + y * y)
    return select(length == 0, 1, x / length), select(length == 0, 0, y / length)


@func
def svd(matrix: Any, dt: template = float) -> Any:  # type: ignore[assignment]
    """`U, S, V` with `matrix == U @ S @ V.transpose()`. U and V are rotations, so the last of S may be negative."""
    n = static(matrix.n)
    static_assert(n == matrix.m and n in _SWEEPS, "svd takes a square matrix of at most 3 rows")
    work, left, right = matrix.cast(dt), Matrix.identity(dt, n), Matrix.identity(dt, n)
    scale = select(abs(work).max() == 0, 1, abs(work).max())  # so that no square overflows
    work /= scale
    serialize()
    for _ in range(_SWEEPS[n]):  # Jacobi rotations make the columns orthogonal, and put the longer first
        for p, q in static(combinations(range(n), 2)):
            gap, twice = _product(work, p, p) - _product(work, q, q), 2 * _product(work, p, q)
            radius = sqrt(gap * gap + twice * twice)
            cos, sin = _direction(select(gap < 0, twice, radius + gap), select(gap < 0, radius - gap, twice))
            _turn(work, p, q, cos, sin)
            _turn(right, p, q, cos, sin)
    work = work.transpose()
    for p, q in static(combinations(range(n), 2)):  # Givens rotations then leave only the diagonal
        cos, sin = _direction(work[p, p], work[p, q])
        _turn(work, p, q, cos, sin)
        _turn(left, p, q, cos, sin)
    return left, work * Matrix.identity(dt, n) * scale, right


@func
def polar_decompose(matrix: Any, dt: template = float) -> Any:  # type: ignore[assignment]
    """`R, S` with `matrix == R @ S`: a rotation, and a symmetric matrix."""
    if static(matrix.n == matrix.m == 2):
        given = matrix.cast(dt)
        cos, sin = _direction(given[0, 0] + given[1, 1], given[1, 0] - given[0, 1])
        rotation = Matrix([[cos, -sin], [sin, cos]])
        return rotation, rotation.transpose() @ given
    left, values, right = svd(matrix, dt)
    return left @ right.transpose(), right @ values @ right.transpose()
