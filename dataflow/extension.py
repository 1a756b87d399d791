"""What library nodes and library containers share: how they are drawn, and how a file names and describes them."""

from typing import Any, ClassVar


class Extension:
    """A part of a graph that is defined outside the core.

    It can be saved if its class names a kind, as in `class Power(LibraryNode, kind="mine.power")`. A file holds only
    that name, so it opens only in a program that has already defined the class.
    """

    kinds: ClassVar[dict[str, Any]]
    """The classes by their kind. Nodes have one table, and containers another."""
    kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        cls.kind = kind  # not inherited, or a subclass would be read back as its parent
        if kind is None:
            return
        if "." not in kind and not cls.__module__.startswith("dataflow."):
            raise ValueError(f"kinds without a dot are the file format's own. Write one such as 'mine.{kind}'.")
        if repr(other := cls.kinds.get(kind, cls)) != repr(cls):  # a notebook may define one class many times
            raise ValueError(f"the kind {kind!r} is taken by {other!r}. Choose another.")
        cls.kinds[kind] = cls

    def caption(self) -> list[str]:
        """The lines that a picture shows."""
        return [str(self)]

    def properties(self) -> dict[str, Any]:
        """Its own keys in a file, for `from_properties` to read. None is left out.

        Values are text, integers, flags, lists and objects. `storage.values.number_record` holds any other number.
        """
        raise NotImplementedError(f"{type(self).__name__} names a kind, so it must define properties()")
