"""Writing each format, so that a file appears whole or not at all."""
