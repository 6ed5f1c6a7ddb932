"""Clinical trials: a locked protocol, permuted blocks, and analyses at scheduled looks."""
