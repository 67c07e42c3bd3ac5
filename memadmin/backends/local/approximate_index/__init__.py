"""Narrows a large scope to a shortlist, so that a search need not score every memory."""
