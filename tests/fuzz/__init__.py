"""Random programs for every front end, each held against an independent meaning. `tests/long_fuzz.py` runs many."""
