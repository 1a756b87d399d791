"""Library nodes: operations that a graph holds as one node. `nodes.LibraryNode` says how to write one."""
