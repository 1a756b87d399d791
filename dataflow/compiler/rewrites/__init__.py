"""What may be done to the flat IR. Each rewrite proves that it keeps the meaning, or raises `Refusal` and says why.

`legality.py` has the context and the checks that they share. `schedule/` decides which of them are worth doing.
"""
