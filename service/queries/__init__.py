"""Read-only descriptions of experiments."""
