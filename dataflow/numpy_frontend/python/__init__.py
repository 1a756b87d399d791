"""Calls from compiled code into Python: emitting them (`calls.py`), and making them when it runs (`sites.py`)."""
