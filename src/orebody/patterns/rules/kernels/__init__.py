"""Numba kernels for association rules."""
