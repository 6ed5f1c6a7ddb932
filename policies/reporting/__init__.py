"""Read-only results: arm estimates, lifts, forecasts, diagnostics and statements."""
