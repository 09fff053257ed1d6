"""Holding rules against baskets: evaluating, recommending, and listing who supports them."""
