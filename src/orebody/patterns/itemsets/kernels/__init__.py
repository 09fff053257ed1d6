"""Numba kernels for itemsets. They see integer arrays only."""
