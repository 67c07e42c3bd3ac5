"""The pages of privacy requests."""
