"""Runs kernels: at once, or queued and optimised together."""
