"""Walks a function's syntax tree, and gives its statements and expressions their meaning.

`syntax.Walker` dispatches. The others are functions of the builder if they work on values (`cases`, `lists`,
`operators`, `subscripts`), or of the walker if they need to evaluate syntax (`blocks`, `loops`, `comprehensions`,
`any_all`, `calls`, `texts`). The state is in the builder, the frames, the `Environment` and the `Iterators`.
"""
