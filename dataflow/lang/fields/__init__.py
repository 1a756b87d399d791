"""Fields, and the tree of nodes that they are placed in."""
