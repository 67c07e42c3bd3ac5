"""Mem0's routes, so that its official clients work unchanged."""
