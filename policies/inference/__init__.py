"""Estimates derived from arm statistics: posteriors, pairwise comparisons and e-values."""
