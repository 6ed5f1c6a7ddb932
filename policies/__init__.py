"""The maths: no database, clock, HTTP or global generator."""
