"""Plumbing that every layer uses. It knows no data format and no algorithm."""
