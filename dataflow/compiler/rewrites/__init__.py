"""Small rewrites of the flat IR. Each either proves that it keeps the meaning, or refuses and says why."""
