"""Random numbers: the methods of NumPy's generators and of Python's. `dispatch.py` is the way in."""
