"""Moves memories in and out as files."""
