"""Compare definition files with the stored experiments, and make the changes atomically."""
