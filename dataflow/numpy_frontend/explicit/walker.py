"""The walker that also knows explicit dataflow."""

from dataflow.numpy_frontend.walker.syntax import Walker


class ExplicitWalker(Walker):
    """Sends maps, tasklets, `>>` and calls of graphs to the modules beside this one."""
