"""Graphs as files. docs/file-format.md describes the format."""

from dataflow.storage.fields import FileFormatError

__all__ = ["FileFormatError"]
