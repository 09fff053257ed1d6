"""SQL text from users, parsed, typed, and written again for each engine."""
