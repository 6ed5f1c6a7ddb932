"""Errors, limits, settings, time and logging. Imports no other package of the service."""
