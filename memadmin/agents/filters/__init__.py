"""Parses the filters that agents send, in Mem0's grammar."""
