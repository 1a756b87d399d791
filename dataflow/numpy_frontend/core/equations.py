"""Works symbols out from equations between the sizes that are declared and those that are passed."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from dataflow.compiler.algebra import Poly, as_poly, exact_quotient, maximum
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.runtime.sizes import only_solution

Equations = Sequence[tuple[Poly, Poly]]
"""Each is a declared size or stride, and the actual one."""


def solutions(
    b: Builder, equations: Equations, unknown: Set[str], values_in: Callable[[Poly], Mapping[str, Poly]]
) -> Iterator[tuple[str, Poly]]:
    """The symbols that they determine. `values_in` gives the others of a size, including those yielded so far.

    Plain sizes such as `N` come first, so that `N + 1` and `2*N` only decide where nothing else does.
    """
    left = set(unknown)
    for declared, actual in sorted(equations, key=lambda pair: pair[0].single_factor is None) * len(left):
        if len(names := declared.symbols & left) == 1:
            value = _solution(b, declared, name := min(names), values_in(declared), b.simplified(actual))
            if value is not None:
                left.remove(name)
                yield name, value


def _solution(b: Builder, declared: Poly, name: str, known: Mapping[str, Poly], actual: Poly) -> Poly | None:
    if (line := declared.linear_in(name)) is None:
        if (size := b.assumptions.value_of(actual)) is None or len(declared.symbols) > 1:
            return None
        found = only_solution(declared, name, size)
        return None if found is None or not b.same(actual, size) else as_poly(found)
    factor, rest = line[0].subs(known), actual - line[1].subs(known)
    if (exact := exact_quotient(rest, factor)) is not None and exact.denominator == 1:
        return exact
    return b.simplified(rest // (factor if factor.value else maximum(1, factor)))
