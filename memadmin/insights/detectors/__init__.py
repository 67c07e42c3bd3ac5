"""Finds what is worth a review in plain text. Nothing here reads the database, or calls anything."""
