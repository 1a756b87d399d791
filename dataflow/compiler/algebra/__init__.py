"""Integer expressions, and what can be proved and counted about them. Knows nothing of graphs."""
