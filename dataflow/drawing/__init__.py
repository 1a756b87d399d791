"""Graphs as pictures."""

from dataflow.drawing.picture import DrawingError, Picture

__all__ = ["DrawingError", "Picture"]
