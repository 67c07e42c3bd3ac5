"""Searches and reads memories for staff, and explains a search."""
