"""Control flow that only a run decides: how variables and their memory pass through branches and loops."""
