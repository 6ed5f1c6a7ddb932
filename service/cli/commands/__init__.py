"""One module per command or command group.

A command's docstring is its `--help` text, and the name of a positional parameter appears in its
usage line. Commands import slow dependencies when they run, so that `--help` starts quickly.
"""
