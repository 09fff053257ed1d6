"""Compiled loops over items."""
