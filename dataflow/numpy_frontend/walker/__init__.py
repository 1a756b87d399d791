"""Walks a function's syntax tree, and gives its statements and expressions their meaning.

`syntax.Walker` dispatches. The others are functions of the builder if they work on values, as `cases`, `lists` and
`operators` do, or of the walker if they need to evaluate syntax, as `loops`, `generators`, `handlers` and `calls` do.
The state is in the builder, the frames, the `Environment`, the `Iterators` and the `Handlers`.
"""
