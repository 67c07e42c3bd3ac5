"""Every way in which a memory changes. Each ends in `commit`."""
