"""The runner for experiments without contexts or a trial protocol, and its components."""
