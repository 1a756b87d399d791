"""Identifiers for the IR's names, which may be any text."""

import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterable

from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.ir.nodes import user_name


def identifier(wish: str) -> str:
    name = unicodedata.normalize("NFKC", user_name(wish) or wish)  # as Python's parser does
    if not name.isidentifier():
        name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        name = name if name.isidentifier() else f"v{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class Names(dict[str, str]):
    """From names of the IR to identifiers that all differ."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__()
        self.taken = set(taken)

    def unused(self, wish: str) -> str:
        base = identifier(wish)
        name = next(new for n in itertools.count() if (new := f"{base}_{n}" if n else base) not in self.taken)
        self.taken.add(name)
        return name

    def add(self, name: str, wish: str | None = None) -> str:
        if name not in self:
            self[name] = self.unused(wish or name)
        return self[name]

    def index(self, value: Poly) -> Poly:
        return value.subs({name: var(self[name]) for name in value.symbols})
