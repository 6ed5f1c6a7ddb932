"""The threads, write queue and timers of a running service."""
