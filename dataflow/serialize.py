"""The functions of `json`, for graphs too."""

from __future__ import annotations

import json
from typing import IO, Any

from dataflow.sdfg.sdfg import SDFG
from dataflow.storage.files import is_graph

__all__ = ["dump", "dumps", "from_json", "load", "loads", "to_json"]


def to_json(obj: Any) -> Any:
    """A graph as dicts and lists. Plain data stays as it is."""
    return json.loads(dumps(obj))


def from_json(obj: Any, context: object = None, *, allow_c: bool = False) -> Any:
    """The graph that some plain data describes, or else that data."""
    return SDFG.from_json(obj, allow_c=allow_c) if is_graph(obj) else obj


def dumps(obj: Any, **options: Any) -> str:
    return json.dumps(obj, default=_plain, **options)


def dump(obj: Any, fp: IO[str], **options: Any) -> None:
    fp.write(dumps(obj, **options))


def loads(s: str | bytes, *, context: object = None, allow_c: bool = False, **options: Any) -> Any:
    return from_json(json.loads(s, **options), allow_c=allow_c)


def load(fp: IO[Any], **options: Any) -> Any:
    return loads(fp.read(), **options)


def _plain(obj: Any) -> Any:
    if not isinstance(obj, SDFG):
        raise TypeError(f"a {type(obj).__name__} cannot be serialised by itself. Serialise the graph that holds it.")
    return obj.to_json()
