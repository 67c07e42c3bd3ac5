"""Counts what each key did, and the calls that memadmin made to Mem0."""
