"""Use cases. Each takes the `Runtime` and keyword arguments, and is independent of HTTP."""
