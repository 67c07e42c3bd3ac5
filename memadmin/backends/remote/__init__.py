"""Keeps memories at Mem0. Every read is a live call, and its result is filtered again here."""
