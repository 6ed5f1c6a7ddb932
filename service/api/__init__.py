"""The HTTP layer: routes, access control, body parsing and error responses."""
