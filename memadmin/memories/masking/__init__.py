"""Masks memories, so that support staff and viewers read only the people whom they have unmasked."""
