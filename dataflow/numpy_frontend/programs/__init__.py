"""`dataflow.program`: the jit's walker with declared types and symbolic shapes.

A call is translated as under `jit`, and guarded. A graph has no call to go by: see `builders.py`.
"""
