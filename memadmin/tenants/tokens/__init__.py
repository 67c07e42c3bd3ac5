"""Service tokens, with which other systems call the management API."""
