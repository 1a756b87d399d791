"""The library nodes that come with the package: `blas`, `lapack`, `linalg`, `sparse` and `standard`."""

from typing import TYPE_CHECKING

from dataflow import lazy

__all__: list[str] = []

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy.attributes(__name__, {})
