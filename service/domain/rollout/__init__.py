"""Which units an experiment admits, and what it serves before and after its stop."""
