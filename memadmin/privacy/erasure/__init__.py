"""Erases people: finds them, removes their data, checks that it is gone, cleans the files, and signs a receipt."""
