"""Defines the constants of the event format. They need no database, so that a file can be verified anywhere."""

FORMAT_VERSION = 1
GENESIS = "0" * 64  # What a chain's first event follows.
