"""Sequential rules: what comes next, and how soon."""
