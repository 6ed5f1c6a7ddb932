"""Match, validate and record rewards."""
