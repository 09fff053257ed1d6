"""Association rules: finding, measuring, pruning and applying them."""
