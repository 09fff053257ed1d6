"""Compiled loops: joining subgroups into longer ones, and two ways to count them."""
