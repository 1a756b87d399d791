"""Saving and loading."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.storage import text, writer
from dataflow.storage.atomic import write_atomically
from dataflow.storage.fields import Fields, FileFormatError
from dataflow.storage.reader import Reader
from dataflow.storage.recorded import Replay

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

FORMAT = "dataflow-sdfg"
VERSION = 1
MAX_FILE_BYTES = 256 * 2**20


def save(sdfg: SDFG, filename: str | os.PathLike[str]) -> None:
    try:
        with deep_recursion():
            content = text.encoded({"format": FORMAT, "version": VERSION, **writer.contents(sdfg)})
        _read(content, type(sdfg))  # a file that would not open must not replace one that does
    except FileFormatError as error:
        raise FileFormatError(f"cannot save graph {sdfg.name!r} as {os.fspath(filename)}: {error}") from None
    write_atomically(filename, content)


def load(filename: str | os.PathLike[str], graph_type: type[SDFG]) -> SDFG:
    try:
        with open(os.fspath(filename), "rb") as file:
            _require_size(os.fstat(file.fileno()).st_size)
            content = file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
        return _read(content, graph_type)[0]
    except FileFormatError as error:
        raise FileFormatError(f"{os.fspath(filename)}: {error}") from None


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileFormatError(
            f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Pass large tables as arguments, not as constants."
        )


def _read(content: bytes, graph_type: type[SDFG]) -> tuple[SDFG, list[Any]]:
    """The graph, and its edges that are marked as propagated."""
    _require_size(len(content))
    document = text.decoded(content)
    _require_ours(document)
    reader = Reader(graph_type, Replay(partial(_read, content, graph_type)))
    with deep_recursion(), Fields(document, "") as fields:
        fields.get("format", str)
        _require_version(fields)
        return reader.read(fields), reader.propagated_edges


def _require_ours(document: Any) -> None:
    keys = document if isinstance(document, dict) else {}
    if keys.get("format") == FORMAT:
        return
    if keys.get("type") == "SDFG" and "attributes" in keys:
        raise FileFormatError(
            "this is a graph in DaCe's own format, which dataflow does not read. "
            "Run the script that builds it with `import dataflow as dace`, and save it from there."
        )
    raise FileFormatError(f'this is JSON, but not a saved graph: it lacks "format": "{FORMAT}"')


def _require_version(fields: Fields) -> None:
    version = fields.get("version", int)
    if version > VERSION:
        raise fields.error(
            f"the file has format version {version}, which is newer than the version {VERSION} that this library "
            "reads. Upgrade it: pip install --upgrade dataflow-sdfg"
        )
    if version < 1:
        raise fields.error(f"there is no format version {version}")
