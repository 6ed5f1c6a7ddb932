"""Markers that select the databases on which a test runs."""

import pytest

sqlite_only = pytest.mark.parametrize("dialect", ["sqlite"])
"""Skips the PostgreSQL variant, for a test whose SQL statements other tests already cover."""
postgresql_only = pytest.mark.parametrize("dialect", ["postgresql"])
"""For a test of several replicas, which SQLite does not support."""
