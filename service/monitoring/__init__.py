"""History, warning notifications and Prometheus metrics."""
