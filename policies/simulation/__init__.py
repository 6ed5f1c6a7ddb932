"""Simulates many runs of an experiment at once, with the same `Design` as the service."""
