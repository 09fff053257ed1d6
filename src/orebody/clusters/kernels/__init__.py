"""Numba kernels for k-means."""
