"""The three exact ways to spread a search over partitions, and the choice among them."""
