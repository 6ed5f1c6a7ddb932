"""Everything that is specific to clinical trials."""
