"""Verifies files, with no settings, secrets or database. Nothing here may import a model."""
