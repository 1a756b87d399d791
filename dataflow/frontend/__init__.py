"""The module paths under which DaCe's users find the parts of `dataflow.program`."""

from dataflow import lazy

__all__ = ["operations", "python"]
__getattr__, __dir__ = lazy.attributes(__name__, {})
