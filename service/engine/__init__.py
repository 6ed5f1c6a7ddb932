"""The synchronous commands that run inside one write transaction."""
