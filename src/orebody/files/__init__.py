"""Understanding and reading input; writing output atomically."""
