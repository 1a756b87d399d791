"""Python functions as programs."""

from dataflow import lazy

__all__ = ["common", "interface", "parser"]
__getattr__, __dir__ = lazy.attributes(__name__, {})
