"""The FastAPI routes. Each parses its input, declares its roles and calls one use case.

A route's docstring is its OpenAPI description. Its `operation_id` is part of the public API.
"""
