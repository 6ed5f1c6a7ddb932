"""The in-memory model of an experiment: no SQL and no HTTP."""
