"""Simulation use cases of the API and the CLI: studies, sample size planning and trial reports."""
