"""A dashboard and API for looking after what AI agents remember."""
