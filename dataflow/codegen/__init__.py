"""What compiling gives and raises, under the paths that scripts import it by."""

from typing import TYPE_CHECKING

from dataflow import lazy
from dataflow.compiler.generated import CodeObject

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy.attributes(__name__, {})

__all__ = ["CodeObject"]
