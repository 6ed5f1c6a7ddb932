"""The audited changes that an admin makes to an experiment."""
