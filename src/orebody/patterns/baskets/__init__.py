"""Baskets, from files and from every form that they take in memory."""

from orebody.patterns.baskets.collection import Baskets
from orebody.patterns.baskets.conversion import as_baskets
from orebody.patterns.baskets.from_files import read_baskets

__all__ = ["Baskets", "as_baskets", "read_baskets"]
