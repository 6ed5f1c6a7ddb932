"""Days, traffic shares and durations in a scenario, and how its verdicts are judged."""
