"""A made-up installation to look around in."""
