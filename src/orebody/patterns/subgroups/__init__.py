"""Subgroups: the combinations of conditions that go with a high or low target."""
