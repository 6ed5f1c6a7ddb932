"""Evaluate the stopping rule, and record eliminations and results."""
