"""Turns the IR of any front end back into a graph, for `to_sdfg`."""
