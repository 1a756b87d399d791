"""From the IR to a target's code. Knows no front end, and nothing of how a program is called."""
