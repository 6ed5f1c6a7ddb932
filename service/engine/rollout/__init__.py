"""Ramps, layers, durations and holdbacks on the write path."""
