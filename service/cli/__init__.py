"""The `armwise` command-line interface."""
