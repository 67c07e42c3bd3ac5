"""Writes to Mem0, and finds out how each write ended."""
