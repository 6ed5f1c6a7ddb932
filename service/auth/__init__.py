"""Authentication and authorisation: callers, API keys and signed tokens."""
