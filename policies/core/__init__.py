"""Array operations, sufficient statistics and the value types that the other packages share."""
