"""The compiled part of reading basket files."""
