"""The review queue: what the detectors found, and what staff do about it."""
