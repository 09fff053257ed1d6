"""The type of a column of text: guessed from a sample, and checked on every value."""
