"""Whether two indices can name the same element."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from dataflow.compiler.algebra import integer_sets
from dataflow.compiler.algebra.facts import Facts
from dataflow.compiler.algebra.poly import Poly, symbols_among

_FIRST_GUESS = 4
_MOST_REPAIRS = 48


def never_equal(left: Sequence[Poly], right: Sequence[Poly], facts: Facts) -> bool:
    """Whether it is proved that the two indices differ wherever the facts hold."""
    differences = tuple(a - b for a, b in zip(left, right, strict=True) if a != b)
    if any(difference.is_constant for difference in differences):
        return True
    return _never_zero(differences, facts)


@lru_cache(maxsize=1 << 12)
def _never_zero(differences: tuple[Poly, ...], facts: Facts) -> bool:
    if any(facts.implies(d - 1) or facts.implies(-d - 1) for d in differences):
        return True
    equal = facts.given(*differences, *(-difference for difference in differences))
    if equal.impossible():
        return True
    # With unit coefficients and no atom, the elimination above was already as good as exact.
    names = symbols_among(*differences)
    bearing = [fact for fact in equal.known if not names.isdisjoint(fact.symbols)]
    plain = all(abs(c) == 1 or not m for fact in bearing for m, c in fact.terms.items())
    if not differences or (plain and not any(any(fact.atoms()) for fact in bearing)):
        return False
    return not _finds_example(equal.known) and bool(integer_sets.is_empty(equal.known))


def _finds_example(inequalities: tuple[Poly, ...]) -> bool:
    """A greedy search for a solution, which fixes one violated inequality at a time. It often saves importing isl."""
    values = dict.fromkeys(sorted(symbols_among(*inequalities)), _FIRST_GUESS)
    with suppress(ArithmeticError, ValueError):
        for _ in range(_MOST_REPAIRS):
            broken = next((one for one in inequalities if one.evaluate(values) < 0), None)
            if broken is None:
                return True
            name = next((name for name in values if (name,) in broken.terms), None)
            if name is None or abs(broken.evaluate(values)) > 2**64:  # products can square the values each time
                break
            slope = int(broken.terms[(name,)])
            steps = -(broken.evaluate(values) // abs(slope))
            values[name] = values.pop(name) + (steps if slope > 0 else -steps)  # it goes to the back of the queue
    return False
