"""The lazy Table, its expressions, and what all tabular results share."""
