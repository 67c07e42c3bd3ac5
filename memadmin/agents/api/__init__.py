"""The JSON API for agents."""
