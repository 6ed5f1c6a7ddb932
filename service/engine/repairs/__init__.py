"""Correct outcomes and void decisions, by appending events to the log."""
