"""The jobs of gpu.py in other libraries. Each takes the output, then the inputs, and returns a function to time."""
