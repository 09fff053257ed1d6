"""The steps of a plan. Each is immutable, and binds itself to a `Relation` for one run."""
