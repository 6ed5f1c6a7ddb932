"""Webhooks, which notify other systems of stops, eliminations and warnings."""
