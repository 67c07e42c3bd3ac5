"""The JSON API for agents. Each set of routes is a subpackage, and `app` mounts them."""
