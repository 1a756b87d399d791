"""What is worth doing: the passes that choose among the rewrites, by cost, and note why for `explain`."""
