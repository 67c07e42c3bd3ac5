"""Rules that move old memories to the trash, on a schedule."""
