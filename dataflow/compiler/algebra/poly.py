"""Integer expressions in one canonical form: polynomials over symbols and a few non-polynomial atoms.

Users see sympy. The engine computes on this form because it is exact about Python's `//` and `%`, assumes nothing
about a symbol, and is built in microseconds where a sympy `Min` takes a millisecond.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from fractions import Fraction
from functools import lru_cache
from itertools import chain, count, product
from typing import Any, Literal

Number = int | Fraction
Monomial = tuple[str, ...]
"""Sorted factors, repeated for powers. Each is a symbol's name or an `Atom`."""
AtomKind = Literal["floordiv", "mod", "min", "max", "pow", "ceil_log", "element"]

MAX_PRODUCT_TERMS = 50_000
MAX_INTEGER_BITS = 4096
MAX_ATOM_LENGTH = 100_000
MAX_BRANCHES = 4096


class TooLargeError(ValueError):
    """An expression would grow beyond any size that a real program needs."""


class Atom(str):
    """A factor that is not a symbol. It is its own text, so it sorts, hashes and prints like a symbol's name."""

    kind: AtomKind
    args: tuple[Poly, ...]
    array: str
    symbols: frozenset[str]
    inner: tuple[Atom, ...]
    """The atoms in its arguments, at any depth."""

    def __new__(cls, kind: AtomKind, args: tuple[Poly, ...], array: str = "") -> Atom:
        if kind in _OPERATORS:
            text = f"({_grouped(args[0])} {_OPERATORS[kind]} {_grouped(args[1])})"
        elif kind == "element":
            text = f"{array}[{', '.join(map(str, args))}]"
        else:
            text = f"{kind if kind == 'ceil_log' else kind.capitalize()}({', '.join(map(str, args))})"
        if len(text) > MAX_ATOM_LENGTH:
            raise TooLargeError(f"the expression expands to more than {MAX_ATOM_LENGTH} characters")
        atom = super().__new__(cls, text)
        atom.kind, atom.args, atom.array = kind, args, array
        atom.symbols = frozenset().union(*(arg.symbols for arg in args))
        atom.inner = tuple(chain.from_iterable(arg.atoms() for arg in args))
        return atom

    def __reduce__(self) -> tuple[Any, ...]:
        return Atom, (self.kind, self.args, self.array)

    def with_args(self, args: Iterable[Poly]) -> Poly:
        return element(self.array, *args) if self.kind == "element" else _BUILDERS[self.kind](*args)


class Poly:
    """An immutable sum of monomials. Coefficients may be fractions, as in `N*(N + 1)/2`; values are integers."""

    __slots__ = ("_hash", "_non_constant_part", "_plain", "_symbols", "_text", "terms")

    def __init__(self, terms: dict[Monomial, Number]) -> None:
        self.terms = terms
        self._non_constant_part: frozenset[tuple[Monomial, Number]] | None = None
        self._hash: int | None = None
        self._plain: bool | None = None
        self._text: str | None = None
        self._symbols: frozenset[str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Poly, (self.terms,)

    def __deepcopy__(self, memo: object) -> Poly:
        return self

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.offset if self.is_constant else frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Poly):
            return self.terms == other.terms
        return isinstance(other, int) and self.terms == ({(): other} if other else {})

    def __add__(self, other: Poly | Number) -> Poly:
        if not (other.terms if isinstance(other, Poly) else other):
            return self
        terms = dict(self.terms)
        for monomial, coefficient in as_poly(other).terms.items():
            _accumulate(terms, monomial, coefficient)
        return Poly(terms)

    __radd__ = __add__

    def __neg__(self) -> Poly:
        return Poly({monomial: -coefficient for monomial, coefficient in self.terms.items()})

    def __sub__(self, other: Poly | Number) -> Poly:
        if not (other.terms if isinstance(other, Poly) else other):
            return self
        terms = dict(self.terms)
        for monomial, coefficient in as_poly(other).terms.items():
            _accumulate(terms, monomial, -coefficient)
        return Poly(terms)

    def __rsub__(self, other: Number) -> Poly:
        return -self + other

    def __mul__(self, other: Poly | Number) -> Poly:
        if other == 1:
            return self
        factors = as_poly(other).terms
        if len(self.terms) * len(factors) > MAX_PRODUCT_TERMS:
            raise TooLargeError(f"the expression expands to more than {MAX_PRODUCT_TERMS} terms")
        terms: dict[Monomial, Number] = {}
        for left, a in self.terms.items():
            for right, b in factors.items():
                _accumulate(terms, tuple(sorted(left + right)) if left and right else left or right, a * b)
        return Poly(terms)

    __rmul__ = __mul__

    def __floordiv__(self, divisor: Poly | int) -> Poly:
        return self if divisor == 1 and self.denominator == 1 else floordiv(self, as_poly(divisor))

    def __mod__(self, divisor: Poly | int) -> Poly:
        return mod(self, as_poly(divisor))

    @property
    def is_constant(self) -> bool:
        return not self.terms or (len(self.terms) == 1 and () in self.terms)

    @property
    def offset(self) -> Number:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def value(self) -> int | None:
        """The integer that this is, if it is one."""
        return self.offset if self.is_constant and isinstance(self.offset, int) else None

    @property
    def denominator(self) -> int:
        return math.lcm(*[c.denominator for c in self.terms.values() if type(c) is not int])

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def symbols(self) -> frozenset[str]:
        if self._symbols is None:
            factors = frozenset(chain.from_iterable(self.terms))
            self._symbols = factors if self.is_plain else frozenset().union(*map(symbols_of, factors))
        return self._symbols

    @property
    def is_plain(self) -> bool:
        """Whether it has no atom."""
        if self._plain is None:
            self._plain = Atom not in map(type, chain.from_iterable(self.terms))
        return self._plain

    @property
    def moving_terms(self) -> dict[Monomial, Number]:
        """All but the constant."""
        return {monomial: c for monomial, c in self.terms.items() if monomial} if () in self.terms else self.terms

    @property
    def non_constant_part(self) -> frozenset[tuple[Monomial, Number]]:
        """A key that two values share exactly if they differ by a constant."""
        if self._non_constant_part is None:
            self._non_constant_part = frozenset(self.moving_terms.items())
        return self._non_constant_part

    @property
    def single_factor(self) -> str | None:
        """The symbol or atom that this is, if it is nothing more."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def factors(self) -> list[str]:
        return sorted({factor for monomial in self.terms for factor in monomial})

    def atoms(self) -> Iterator[Atom]:
        """Every atom at any depth, inner ones first."""
        factors = () if self.is_plain else self.factors()
        return chain.from_iterable((*factor.inner, factor) for factor in factors if isinstance(factor, Atom))

    def powers_of(self, factor: str) -> list[Poly]:
        """The coefficients of `factor` to the powers 0, 1, 2 and so on. Atoms are not looked into."""
        powers: list[dict[Monomial, Number]] = [{}]
        for monomial, coefficient in self.terms.items():
            exponent = monomial.count(factor)
            powers.extend({} for _ in range(exponent + 1 - len(powers)))
            powers[exponent][tuple(f for f in monomial if f != factor)] = coefficient
        return [Poly(terms) for terms in powers]

    def grouped_by(self, names: Set[str]) -> dict[Monomial, Poly]:
        """For each product of factors that mention one of the names, what it is multiplied by."""
        groups: dict[Monomial, Poly] = {}
        for monomial, coefficient in self.terms.items():
            moving = tuple(f for f in monomial if not names.isdisjoint(symbols_of(f)))
            fixed = tuple(f for f in monomial if f not in moving)
            groups[moving] = groups.get(moving, ZERO) + Poly({fixed: coefficient})
        return groups

    def linear_in(self, name: str) -> tuple[Poly, Poly] | None:
        """`(a, b)` such that this is `a*name + b` and neither mentions `name`."""
        rest, *higher = self.powers_of(name)
        slope = higher[0] if higher else ZERO
        return None if len(higher) > 1 or name in rest.symbols or name in slope.symbols else (slope, rest)

    def map_factors(self, change: Callable[[str], Poly | None]) -> Poly:
        """Replace each outermost factor for which `change` returns something."""
        changed = {factor: new for factor in self.factors() if (new := change(factor)) is not None}
        if not changed:
            return self
        terms: dict[Monomial, Number] = {}
        for monomial, coefficient in self.terms.items():
            term = Poly({tuple(f for f in monomial if f not in changed): coefficient})
            for factor in monomial:
                if factor in changed:
                    term = term * changed[factor]
            for key, value in term.terms.items():
                _accumulate(terms, key, value)
        return Poly(terms)

    def subs(self, values: Mapping[str, Poly]) -> Poly:
        """Replace symbols, all at once."""
        if values.keys().isdisjoint(self.symbols):
            return self
        return self.map_factors(
            lambda f: f.with_args(arg.subs(values) for arg in f.args) if isinstance(f, Atom) else values.get(f)
        )

    def replace(self, atom: Atom, new: Poly) -> Poly:
        """Replace an atom wherever it stands."""

        def change(factor: str) -> Poly | None:
            if factor == atom:
                return new
            if isinstance(factor, Atom) and atom in factor:
                return factor.with_args(arg.replace(atom, new) for arg in factor.args)
            return None

        return self.map_factors(change)

    def evaluate(self, values: Mapping[str, Any]) -> int:
        total: Number = 0
        for monomial, term in self.terms.items():
            for factor in monomial:
                if isinstance(factor, Atom):
                    term *= _EVALUATORS[factor.kind](*(arg.evaluate(values) for arg in factor.args))
                else:
                    term *= int(values[factor])
            total += term
        return math.floor(total)

    def sorted_terms(self) -> list[tuple[Monomial, Number]]:
        """In printing order: positive terms first, then by degree, the constant last where it can be."""
        terms = sorted(self.terms.items(), key=lambda term: (not term[0], term[1] < 0, -len(term[0]), term[0]))
        if len(terms) > 1 and terms[0][1] < 0 < terms[-1][1]:
            terms.insert(0, terms.pop())
        return terms

    def __str__(self) -> str:
        if self._text is None:
            self._text = self._format()
        return self._text

    __repr__ = __str__

    def _format(self) -> str:
        if (scale := self.denominator) > 1:
            return f"({self * scale})/{scale}"
        text = ""
        for monomial, coefficient in self.sorted_terms():
            factors = [f if monomial.count(f) == 1 else f"{f}**{monomial.count(f)}" for f in dict.fromkeys(monomial)]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            term = "*".join(factors)
            if len(factors) == len(monomial) == 1 and term.startswith("(") and (text or coefficient > 0):
                term = term[1:-1]
            text += (" - " if coefficient < 0 else " + ") + term if text else "-" * (coefficient < 0) + term
        return text or "0"


def _accumulate(terms: dict[Monomial, Number], monomial: Monomial, coefficient: Number) -> None:
    total = terms.get(monomial, 0) + coefficient
    if not total:
        terms.pop(monomial, None)
    else:
        terms[monomial] = total if type(total) is int or total.denominator != 1 else total.numerator


def _grouped(operand: Poly) -> str:
    text = str(operand)
    return text if text.isdigit() or text.replace("@", "").isidentifier() else f"({text})"


def symbols_of(factor: str) -> frozenset[str]:
    return factor.symbols if isinstance(factor, Atom) else frozenset((factor,))


def symbols_among(*parts: Any) -> frozenset[str]:
    """Those of any number of expressions, spans or loops."""
    return frozenset().union(*[part.symbols for part in parts])


def as_poly(value: Poly | Number) -> Poly:
    if isinstance(value, Poly):
        return value
    return Poly({(): value.numerator if value.denominator == 1 else value} if value else {})


@lru_cache(maxsize=1 << 12)
def var(factor: str) -> Poly:
    return Poly({(factor,): 1})


ZERO, ONE = as_poly(0), as_poly(1)


def total(values: Iterable[Poly]) -> Poly:
    terms: dict[Monomial, Number] = {}
    for value in values:
        for monomial, coefficient in value.terms.items():
            _accumulate(terms, monomial, coefficient)
    return Poly(terms)


def multiplied(values: Iterable[Poly]) -> Poly:
    return math.prod(values, start=ONE)


def scaled_down(value: Poly, divisor: int) -> Poly:
    """With each coefficient divided, and rounded down."""
    return Poly({m: c // divisor for m, c in value.terms.items() if c // divisor})


def whole_part(value: Poly, divisor: int) -> Poly:
    """`scaled_down`, of only the constant and the terms that the divisor goes into."""
    return scaled_down(Poly({m: c for m, c in value.terms.items() if not m or c % divisor == 0}), divisor)


def divide(dividend: Poly, divisor: Poly) -> tuple[Poly, Poly]:
    """`(q, r)` with `dividend == q*divisor + r` and integer coefficients in `q`, taking out whole terms only."""
    order = lambda monomial: (len(monomial), monomial)  # noqa: E731
    lead = max(divisor.terms, key=order)
    quotient, remainder, rest = ZERO, ZERO, dividend
    while rest.terms:
        monomial = max(rest.terms, key=order)
        ratio = Fraction(rest.terms[monomial], divisor.terms[lead])
        if ratio.denominator == 1 and all(monomial.count(f) >= lead.count(f) for f in lead):
            others = list(monomial)
            for factor in lead:
                others.remove(factor)
            step = Poly({tuple(others): ratio.numerator})
            quotient, rest = quotient + step, rest - step * divisor
        else:
            term = Poly({monomial: rest.terms[monomial]})
            remainder, rest = remainder + term, rest - term
    return (quotient, remainder) if len(remainder.terms) < len(dividend.terms) else (ZERO, dividend)


def exact_quotient(dividend: Poly, divisor: Poly) -> Poly | None:
    if divisor == 0:
        return None
    quotient, remainder = divide(dividend, divisor)
    return quotient if remainder == 0 else None


def _always_divisible(dividend: Poly, divisor: int) -> bool:
    """Whether a product such as `N*(N + 1)` is a multiple of `divisor` for all integers."""
    factors, degree = dividend.factors(), dividend.degree
    if degree < 2 or (degree + 1) ** len(factors) > 256:
        return False
    # A polynomial is integer-valued as soon as it is so on a grid one wider than its degree.
    for point in product(range(degree + 1), repeat=len(factors)):
        at = dict(zip(factors, point, strict=True))
        if sum(c * math.prod(at[f] for f in monomial) for monomial, c in dividend.terms.items()) % divisor:
            return False
    return True


def _split_by_constant(dividend: Poly, divisor: int) -> tuple[Poly, Poly, int]:
    """`(q, r, g)`: `dividend == q*divisor + r`, and `g` divides `divisor` and all of `r` but its constant."""
    whole = whole_part(dividend, divisor)
    rest = dividend - whole * divisor
    return whole, rest, math.gcd(divisor, *map(int, rest.moving_terms.values()))


@lru_cache(maxsize=1 << 14)
def floordiv(dividend: Poly, divisor: Poly) -> Poly:
    scale = math.lcm(dividend.denominator, divisor.denominator)
    dividend, divisor = dividend * scale, divisor * scale
    if divisor == 0:
        return var(Atom("floordiv", (dividend, divisor)))  # left for the run to report, should it get here
    if all(coefficient < 0 for coefficient in divisor.terms.values()):
        dividend, divisor = -dividend, -divisor
    if (constant := divisor.value) is None:
        quotient, rest = divide(dividend, divisor)
        return quotient if rest == 0 else quotient + var(Atom("floordiv", (rest, divisor)))
    if _always_divisible(dividend, constant):
        return dividend * Fraction(1, constant)
    quotient, rest, common = _split_by_constant(dividend, constant)
    if rest.is_constant:
        return quotient
    rest, constant = scaled_down(rest, common), constant // common
    for factor in rest.factors():
        if isinstance(factor, Atom) and factor.kind == "floordiv" and rest.terms.get((factor,)) == 1:
            (inner, by), others = factor.args, rest - var(factor)
            if (by.value or 0) > 0 and factor not in others.factors():
                return quotient + floordiv(inner + others * by, by * constant)
    return quotient + var(Atom("floordiv", (rest, as_poly(constant))))


@lru_cache(maxsize=1 << 14)
def mod(dividend: Poly, divisor: Poly) -> Poly:
    if divisor == 0 or dividend.denominator > 1 or divisor.denominator > 1:
        return var(Atom("mod", (dividend, divisor)))
    if (constant := divisor.value) is None:
        rest = divide(dividend, divisor)[1]
        return ZERO if rest == 0 else var(Atom("mod", (rest, divisor)))
    if constant < 0:
        return -mod(-dividend, -divisor)
    _, rest, common = _split_by_constant(dividend, constant)
    if rest.is_constant:
        return rest
    return var(Atom("mod", (scaled_down(rest, common), as_poly(constant // common)))) * common + rest.offset % common


def ceildiv(dividend: Poly, divisor: Poly) -> Poly:
    scale = math.lcm(dividend.denominator, divisor.denominator)
    dividend, divisor = dividend * scale, divisor * scale
    return (dividend + divisor - 1) // divisor if (divisor.value or 0) > 0 else -(-dividend // divisor)


def branches(value: Poly, kind: AtomKind) -> list[Poly]:
    """Expressions of which `value` is the minimum or the maximum, as `kind` says; just `value` if it is neither."""
    for factor in () if value.is_plain else value.factors():
        if isinstance(factor, Atom) and factor.kind in ("min", "max"):
            weight = value.terms.get((factor,), 0)
            rest = value - var(factor) * weight
            if weight and (weight > 0) == (factor.kind == kind) and factor not in rest.factors():
                found = [branch for arg in factor.args for branch in branches(arg * weight + rest, kind)]
                if len(found) > MAX_BRANCHES:
                    raise TooLargeError(f"the expression expands to more than {MAX_BRANCHES} cases of min and max")
                return found
    return [value]


def _extremum(kind: Literal["min", "max"], args: Iterable[Poly | int]) -> Poly:
    best: dict[Poly, Poly] = {}
    for arg in (branch for given in args for branch in branches(as_poly(given), kind)):
        shape = arg - arg.offset
        if shape not in best or (arg.offset < best[shape].offset) == (kind == "min"):
            best[shape] = arg
    kept = sorted(best.values(), key=str)
    return kept[0] if len(kept) == 1 else var(Atom(kind, tuple(kept)))


def minimum(*args: Poly | int) -> Poly:
    return _extremum("min", args)


def maximum(*args: Poly | int) -> Poly:
    return _extremum("max", args)


def upright(value: Poly) -> Poly:
    """With `Min` and `Max` outermost: `Min(3, N)` for `Min(2, N - 1) + 1`, and `Min(a, b)` for `-Max(-a, -b)`."""
    if len(parts := branches(value, "min")) > 1:
        return minimum(*map(upright, parts))
    if len(parts := branches(value, "max")) > 1:
        return maximum(*map(upright, parts))
    return value


def absolute(value: Poly) -> Poly:
    return maximum(value, -value)


def indicator(value: Poly) -> Poly:
    """1 where `value >= 0`, otherwise 0."""
    return maximum(0, minimum(1, value + 1))


def power(base: Poly, exponent: Poly) -> Poly:
    times = exponent.value
    if times is None or times < 0:
        return var(Atom("pow", (base, exponent)))
    bits = max((abs(c.numerator).bit_length() for c in base.terms.values()), default=0)
    if times * max(bits, 1) > MAX_INTEGER_BITS or times * base.degree > 64:
        raise TooLargeError(f"the power {_grouped(base)}**{times} is too large")
    return multiplied([base] * times)


def ceil_log(value: Poly, base: Poly) -> Poly:
    """The least `k >= 0` with `base**k >= value`. It counts loops that double or halve, and is never compiled."""
    if (base.value or 0) < 2:
        raise ValueError(f"the base of a logarithm must be a number of at least 2, not {base}")
    if value.value is not None:
        return as_poly(_integer_log(value.value, int(base.offset)))
    for atom in (f for f in value.factors() if isinstance(f, Atom) and f.kind == "pow" and f.args[0] == base):
        if value == var(atom):
            return maximum(0, atom.args[1])
    return var(Atom("ceil_log", (value, base)))


def _integer_log(value: int, base: int) -> int:
    return next(exponent for exponent in count() if base**exponent >= value)


def element(array: str, *index: Poly) -> Poly:
    """A value read from an array. Converting a graph to IR replaces it with a symbol, so no analysis meets one."""
    return var(Atom("element", index, array))


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError(f"an index cannot be {base} to the negative power {exponent}")
    if abs(base) > 1 and exponent * (abs(base).bit_length() - 1) > MAX_INTEGER_BITS:
        raise TooLargeError(f"the power {base}**{exponent} is too large")
    return base**exponent


_OPERATORS = {"floordiv": "//", "mod": "%", "pow": "**"}
_BUILDERS: dict[str, Callable[..., Poly]] = {
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "pow": power,
    "ceil_log": ceil_log,
}
_EVALUATORS: dict[str, Callable[..., int]] = {
    "floordiv": int.__floordiv__,
    "mod": int.__mod__,
    "min": min,
    "max": max,
    "pow": _integer_power,
    "ceil_log": _integer_log,
}
