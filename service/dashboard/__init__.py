"""The dashboard: HTML pages that render status documents. Every change goes through the API."""
