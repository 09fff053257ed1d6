"""Sequential patterns and rules."""
