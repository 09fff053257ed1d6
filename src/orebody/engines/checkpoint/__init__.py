"""Checkpoints and logs: what an engine records about the work that it has done."""
