"""Imports, exports and copies memories."""
