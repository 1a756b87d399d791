"""Saving and loading."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import os
import zlib
from functools import partial
from typing import TYPE_CHECKING, Any

from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.dtypes import Language
from dataflow.storage import text, writer
from dataflow.storage.atomic import write_atomically
from dataflow.storage.fields import Fields, FileFormatError
from dataflow.storage.reader import Reader
from dataflow.storage.recorded import Replay
from dataflow.storage.values import has_c_parts

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

FORMAT = "dataflow-sdfg"
VERSION = 2
MAX_FILE_BYTES = 256 * 2**20
ALWAYS_UNPACKED_BYTES = 16 * 2**20
MAX_COMPRESSION = 200
_GZIP = b"\x1f\x8b"


def save(sdfg: SDFG, filename: str | os.PathLike[str], compress: bool | None = None) -> None:
    try:
        content = _encoded(sdfg)
        if os.fspath(filename).endswith(".sdfgz") if compress is None else compress:
            content = gzip.compress(content, mtime=0)
        _read(content, type(sdfg), True)  # a file that would not open must not replace one that does
    except FileFormatError as error:
        raise FileFormatError(f"cannot save graph {sdfg.name!r} as {os.fspath(filename)}: {error}") from None
    write_atomically(filename, content)


def load(filename: str | os.PathLike[str], graph_type: type[SDFG], allow_c: bool) -> SDFG:
    try:
        with open(os.fspath(filename), "rb") as file:
            _require_size(os.fstat(file.fileno()).st_size)
            content = file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
        return _read(content, graph_type, allow_c)[0]
    except FileFormatError as error:
        raise FileFormatError(f"{os.fspath(filename)}: {error}") from None


def to_json(sdfg: SDFG) -> dict[str, Any]:
    document: dict[str, Any] = text.decoded(_encoded(sdfg))
    return document


def from_json(document: Any, graph_type: type[SDFG], allow_c: bool) -> SDFG:
    """By way of text, so that the graph shares nothing with the caller's objects, and is checked as a file is."""
    try:
        content = document if isinstance(document, str) else json.dumps(document)
    except (TypeError, ValueError, RecursionError) as error:
        raise FileFormatError(f"this is not what to_json or json.load returns: {error}") from None
    return _read(content.encode(errors="surrogatepass"), graph_type, allow_c)[0]


def is_graph(document: Any) -> bool:
    """Whether some JSON claims to be a graph, of ours or of DaCe's."""
    keys = document if isinstance(document, dict) else {}
    return keys.get("format") == FORMAT or (keys.get("type") == "SDFG" and "attributes" in keys)


def digest(document: dict[str, Any]) -> str:
    """The SHA-256 of what `to_json` gave, without the graph's name and its source lines."""
    first, *nested = document["graphs"]
    return hashlib.sha256(json.dumps([first | {"id": "", "name": ""}, *nested]).encode()).hexdigest()


def _encoded(sdfg: SDFG) -> bytes:
    with deep_recursion():
        return text.encoded({"format": FORMAT, "version": VERSION, **writer.contents(sdfg)})


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileFormatError(
            f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Pass large tables as arguments, not as constants."
        )


def _unpacked(content: bytes) -> bytes:
    """A small file must not be able to fill the memory, so unpacking stops at a limit."""
    limit = min(MAX_FILE_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_COMPRESSION * len(content)))
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            unpacked = file.read(limit + 1)
    except EOFError:
        raise FileFormatError("the compressed file is truncated. Restore it, or save the graph again.") from None
    except (OSError, zlib.error) as error:
        raise FileFormatError(f"the compressed file is damaged ({error}). Restore it, or save it again.") from None
    if len(unpacked) > limit:
        raise FileFormatError(
            f"the file unpacks to more than {limit // 2**20} MiB, which is the limit for one of its size. "
            "If you trust it, keep it uncompressed."
        )
    return unpacked


def _read(content: bytes, graph_type: type[SDFG], allow_c: bool) -> tuple[SDFG, list[Any]]:
    """The graph, and its edges that are marked as propagated."""
    _require_size(len(content))
    document = text.decoded(_unpacked(content) if content.startswith(_GZIP) else content)
    if not is_graph(document):
        raise FileFormatError(f'this is JSON, but not a saved graph: it lacks "format": "{FORMAT}"')
    with deep_recursion():
        if document.get("format") == FORMAT:
            reader = Reader(graph_type, Replay(partial(_read, content, graph_type, allow_c)))
            with Fields(document, "") as fields:
                fields.get("format", str)
                _require_version(fields)
                sdfg, propagated = reader.read(fields), reader.propagated_edges
        else:
            from dataflow.storage.dace.reader import DaceReader  # most programs never need it

            sdfg, propagated = DaceReader(graph_type).read(document), []
        if allow_c is not True:
            _refuse_c(sdfg)
    return sdfg, propagated


def _refuse_c(root: SDFG) -> None:
    """It looks at the graph and not at the file, since DaCe's calls of BLAS and LAPACK are no longer C by now."""
    for sdfg in root.all_sdfgs_recursive():
        holders: list[Any] = [sdfg] if sdfg.c_code else []
        for node in (node for state in sdfg.states() for node in state.nodes()):
            if getattr(node, "language", Language.Python) is not Language.Python or has_c_parts(node):
                holders.append(node)
        if holders:
            raise FileFormatError(
                f"{holders[0].describe()} holds C, which can do anything when the graph is compiled or run. "
                "If you trust the file, pass allow_c=True, or --allow-c to the command."
            )


def _require_version(fields: Fields) -> None:
    version = fields.get("version", int)
    if version > VERSION:
        raise fields.error(
            f"the file has format version {version}, which is newer than the version {VERSION} that this library "
            "reads. Upgrade it: pip install --upgrade dataflow-sdfg"
        )
    if version < 1:
        raise fields.error(f"there is no format version {version}")
