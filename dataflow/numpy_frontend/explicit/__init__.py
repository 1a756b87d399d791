"""Explicit dataflow in programs: maps, tasklets, memlets, streams, and calls of graphs."""
