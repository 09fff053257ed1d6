"""Where tasks run. Engines know no algorithm."""
