"""Finding input, and reading each format."""
