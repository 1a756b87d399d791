"""The bytes of a file: JSON, laid out with one element of the graph on each line."""

import json
from collections import Counter
from typing import Any

from dataflow.storage.fields import FileFormatError, shown

_BLOCKS = {"graphs", "states", "branches"}
"""Lists whose items take a line for each key."""
_ROWS = {"symbols", "assumptions", "constants", "containers", "transitions", "maps", "nodes", "edges"}
"""Lists whose items take one line each."""

_inline = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode


def encoded(document: dict[str, Any]) -> bytes:
    return (_block(document, "") + "\n").encode(errors="backslashreplace")  # which is JSON's escape for a surrogate


def _block(record: dict[str, Any], indent: str) -> str:
    inner, lines = indent + "    ", []
    for key, value in record.items():
        if key in _BLOCKS or key in _ROWS:
            items = (_block(item, inner) if key in _BLOCKS else _inline(item) for item in value)
            text = f"[\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}  ]"
        else:
            text = _inline(value)
        lines.append(f'{indent}  "{key}": {text}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def decoded(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except FileFormatError:
        raise
    except json.JSONDecodeError as error:
        raise FileFormatError(_diagnosis(error)) from None
    except UnicodeDecodeError as error:
        if error.end >= len(error.object) and b"{" in content[:8]:
            raise FileFormatError(f"the file is truncated: it ends inside a character. {_RESTORE}") from None
        raise FileFormatError(
            f"this is not JSON text in UTF-8 (see byte {error.start}). If it is a saved graph, convert it to UTF-8."
        ) from None
    except RecursionError:
        raise FileFormatError("this is not a saved graph: its JSON is nested far deeper than any is") from None
    except ValueError:
        raise FileFormatError("this is not a saved graph: it holds a number with thousands of digits") from None


_RESTORE = "Restore it, or save the graph again."


def _diagnosis(error: json.JSONDecodeError) -> str:
    text, place = error.doc.strip(), f"line {error.lineno}, column {error.colno}"
    if not text:
        return f"the file is empty. {_RESTORE}"
    if not text.startswith("{"):
        return f"this is not a saved graph, which is a JSON object. It starts with {shown(text[:20])}."
    rest = error.doc[error.pos :].strip()
    cut_word = any(word.startswith(rest) for word in ("true", "false", "null", "-"))
    if cut_word or error.msg.startswith("Unterminated string") or (len(rest) < 6 and "escape" in error.msg):
        return f"the file is truncated: it ends too soon, at {place}. {_RESTORE}"
    return f"{place}: this is not valid JSON ({error.msg.removesuffix(' at')}) at {shown(rest[:20])}"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers disagree on which of two equal keys counts."""
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        first = f"{shown(pairs[0][0])}: {shown(pairs[0][1])}"
        raise FileFormatError(f"the key {shown(key)} stands twice in the object that starts with {first}")
    return record
