"""Erases people: finds them, removes all that is held, reads again, cleans the files, and signs a receipt."""
