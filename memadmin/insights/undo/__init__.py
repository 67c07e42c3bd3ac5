"""Undoes what one agent, key or run did in a time range."""
