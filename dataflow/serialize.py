"""Like the module `json`, for values that hold graphs, memlets and subsets."""

import json
from typing import IO, Any

from dataflow.memlet import Memlet
from dataflow.sdfg import SDFG
from dataflow.storage.files import FORMAT
from dataflow.subsets import Range

__all__ = ["dump", "dumps", "from_json", "load", "loads", "to_json"]


def to_json(obj: Any) -> Any:
    """The value, with a dict in place of each graph, memlet and subset."""
    if isinstance(obj, dict):
        return {key: to_json(value) for key, value in obj.items()}
    if isinstance(obj, list | tuple):
        return list(map(to_json, obj))
    return obj.to_json() if isinstance(obj, SDFG | Memlet | Range) else obj


def from_json(obj: Any, context: Any = None, *, allow_c: bool = False) -> Any:
    """The inverse of `to_json`. It also reads DaCe's graphs."""
    match obj:
        case dict() if obj.get("format") == FORMAT or obj.get("type") == "SDFG":
            return SDFG.from_json(obj, allow_c=allow_c)
        case {"type": "Memlet"}:
            return Memlet.from_json(obj)
        case {"type": "Range" | "Indices"}:
            return Range.from_json(obj)
        case dict():
            return {key: from_json(value, allow_c=allow_c) for key, value in obj.items()}
        case list():
            return [from_json(item, allow_c=allow_c) for item in obj]
    return obj


def dumps(obj: Any, **options: Any) -> str:
    """The options are those of `json.dumps`."""
    return json.dumps(to_json(obj), **options)


def dump(obj: Any, fp: IO[str], **options: Any) -> None:
    """Write what `dumps` gives."""
    fp.write(dumps(obj, **options))


def loads(text: str | bytes, *, context: Any = None, allow_c: bool = False) -> Any:
    """The inverse of `dumps`."""
    return from_json(json.loads(text), allow_c=allow_c)


def load(fp: IO[str], *, context: Any = None, allow_c: bool = False) -> Any:
    """The inverse of `dump`."""
    return loads(fp.read(), allow_c=allow_c)
