"""What can be told of a tasklet's C without parsing it: the names that it uses, and how.

Graphs that come from DaCe are written in C++. The few spellings of it that have a plain C form are rewritten.
"""

import hashlib
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from codegen.c_operations import C_TYPES
from dataflow.compiler.python.typed import CodeError

_TOKEN = re.compile(
    r"""(?P<skipped>\s+|//[^\n]*|/\*.*?\*/)|\#[ \t]*include[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|\.?\d[\w.]*|(?:(?:std|dace|math) *:: *)*[^\W\d]\w*|::|->|\+\+|--|(?:<<|>>|[-+*/%&|^=!<>])=|.",
    re.DOTALL,
)


def _words(text: str) -> set[str]:
    return set(text.split())


_ASSIGNMENTS = _words("= += -= *= /= %= &= |= ^= <<= >>= ++ --")
_TYPES = _words("bool char short int long signed unsigned float double size_t ptrdiff_t _Bool _Complex __auto_type")
_TYPES |= {name for name in C_TYPES.values() if name.isidentifier()}
_KEYWORDS = _words(
    "if else for while do switch case default break continue const restrict sizeof void true false and or not "
    "NULL NAN INFINITY M_PI M_E M_SQRT2 INT_MAX INT_MIN DBL_MAX DBL_MIN FLT_MAX FLT_MIN DBL_EPSILON FLT_EPSILON"
)
_MATHS = _words(
    "acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil cimag conj copysign cos cosh creal erf erfc exp exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod hypot isfinite isinf isnan ldexp llround log log10 log1p log2 lround "
    "nearbyint pow remainder rint round signbit sin sinh sqrt tan tanh tgamma trunc"
)
_MATHS |= {f"{name}f" for name in _MATHS}
_OVERLOADED = {name: f"DF_{name.upper()}" for name in ("min", "max", "Min", "Max", "abs", "Abs", "int_ceil", "ipow")}
_PURE = {*_TYPES, *_KEYWORDS, *_MATHS, *_OVERLOADED.values(), "memcpy", "memmove", "memset"}
_FROM_THE_LIBRARY = {*_PURE, *_OVERLOADED, "printf", "fprintf", "malloc", "calloc", "free", "abort", "exit", "rand"}
_WORDS = {"nullptr": "NULL", "constexpr": "const"}
_ONLY_IN_CPP = {"::", "template", "namespace", "typename", "decltype", "throw", "dynamic_cast"}
_C_HEADERS = "assert|ctype|errno|float|inttypes|limits|math|stdbool|stddef|stdint|stdio|stdlib|string|time"


class CText:
    """`text` is plain C with the lines of the original, unless there is a `problem`."""

    def __init__(self, original: str, defined: frozenset[str] = frozenset()) -> None:
        """`defined` has the names that the user's other C may give a meaning of its own."""
        matches = list(_TOKEN.finditer(original))
        self._pieces = [match.group() for match in matches]
        self._places = [at for at, match in enumerate(matches) if not match["skipped"]]
        self.problem: CodeError | None = None
        for position, at in enumerate(self._places):
            self._pieces[at] = self._in_c(position, defined)
        self.text = "".join(self._pieces)
        self.tokens = [match.group() for match in _TOKEN.finditer(self.text) if not match["skipped"]]

    def _token(self, position: int) -> str:
        return self._pieces[self._places[position]] if 0 <= position < len(self._places) else ""

    def _in_c(self, position: int, defined: frozenset[str]) -> str:
        before, token, after, next_but_one = (self._token(position + step) for step in (-1, 0, 1, 2))
        if token.startswith("#") and len(token) > 1:
            return _included(token)
        if token[:1] in "\"'":
            return token
        if "::" in token and token != "::":
            name = token.rpartition("::")[2].strip()
            if name not in C_TYPES and name not in _FROM_THE_LIBRARY:
                return self._refuse(position, token)
            token, defined = C_TYPES.get(name, name), frozenset()
        if token in _ONLY_IN_CPP or (token in ("new", "delete", "class", "using") and after.isidentifier()):
            return self._refuse(position, token)
        if token in ("static_cast", "reinterpret_cast") and after == "<":
            close = next((at for at in range(position, len(self._places)) if self._token(at) == ">"), position)
            self._pieces[self._places[position + 1]], self._pieces[self._places[close]] = "(", ")"
            return ""
        if token == "extern" and after == '"C"' and next_but_one != "{":
            self._pieces[self._places[position + 1]] = ""
        if after == "(" and before not in (".", "->"):
            if token in _OVERLOADED and token not in defined:
                return _OVERLOADED[token]
            if token.split()[0] in _TYPES and next_but_one != "*":  # a cast that is written as a call
                return f"({token})"
        if token == "inline" and "static" not in (before, after):
            return "static inline"
        return "__auto_type" if token == "auto" and after not in _TYPES else _WORDS.get(token, token)

    def _refuse(self, position: int, token: str) -> str:
        if self.problem is None:
            self.problem = CodeError(f"{token!r} is C++, and only C is compiled. Rewrite the code in C or in Python.")
            self.problem.line = 1 + "".join(self._pieces[: self._places[position]]).count("\n")
        return token

    def _around(self, name: str) -> list[tuple[str, str, str]]:
        """At each mention of a variable: the two tokens before it, and the one after."""
        padded = ["", "", *self.tokens, ""]
        found = [(padded[at - 2], padded[at - 1], padded[at + 1]) for at, one in enumerate(padded) if one == name]
        return [around for around in found if around[1] not in (".", "->")]

    @cached_property
    def names(self) -> frozenset[str]:
        """Its identifiers, other than those of members."""
        pairs = zip(["", *self.tokens], self.tokens, strict=False)
        return frozenset(token for before, token in pairs if token.isidentifier() and before not in (".", "->"))

    def dereferences(self, name: str) -> bool:
        """Whether it says `name[...]` or `*name`."""

        def ends_a_value(token: str) -> bool:
            return token in (")", "]") or (token[-1:].isalnum() and token != "else") or token[-1:] in ("_", ".")

        return any(
            after == "[" or (before == "*" and (after in _ASSIGNMENTS or not ends_a_value(earlier)))
            for earlier, before, after in self._around(name)
        )

    def assigns(self, name: str) -> bool:
        return any(before != "*" and after in _ASSIGNMENTS for _, before, after in self._around(name))

    @cached_property
    def outside_names(self) -> frozenset[str]:
        """Those that are neither its own variables nor known to compute without any effect, as `sqrt` does."""
        return self.names - self.variables - _PURE

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names that it declares."""
        own, last, depth = set(), "", None
        for token in self.tokens:
            if token in _TYPES:
                depth = 0  # of brackets, since the declaration began
            elif token.isidentifier() and (last in _TYPES or (last == "," and depth == 0)):
                own.add(token)
            elif depth is not None:
                depth += (token in "([{") - (token in ")]}")
                depth = None if token == ";" or depth < 0 else depth
            last = last if token in ("*", "const") else token
        return frozenset(own)


def _included(line: str) -> str:
    if found := re.search(rf"<c({_C_HEADERS})>", line):
        return f"#include <{found[1]}.h>"
    if found := re.search(r'"(/[^"]+)"', line):  # the cache must notice when a header of the user's changes
        with suppress(OSError):
            if (path := Path(found[1])).is_file():
                return f"{line} /* {hashlib.sha256(path.read_bytes()).hexdigest()[:16]} */"
    return line


def names_defined(text: str) -> frozenset[str]:
    """The names that stand outside all braces in some global code, as those of its functions and macros do."""
    depth, names = 0, set()
    for token in (match.group() for match in _TOKEN.finditer(text)):
        depth += (token == "{") - (token == "}")
        names.update([token] * (not depth and token.isidentifier()))
    return frozenset(names)


@lru_cache(maxsize=1 << 10)
def names_in_c(text: str) -> frozenset[str]:
    return CText(text).names


@lru_cache(maxsize=1 << 10)
def variables_in_c(text: str) -> frozenset[str]:
    return CText(text).variables
