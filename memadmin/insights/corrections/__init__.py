"""Corrections that stay: what staff retracted, and the screen that keeps agents from relearning it."""
