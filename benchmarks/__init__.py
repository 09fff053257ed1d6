"""Benchmarks that check every answer and run the peers in the same run."""
