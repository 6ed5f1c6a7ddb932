"""Shares that Thompson sampling reserves for other arms when its baseline is moving."""
