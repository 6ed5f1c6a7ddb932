"""The application: HTTP routes, the engine and the store."""
