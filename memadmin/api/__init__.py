"""The JSON API for agents. Each set of routes is a subpackage. `routes` lists their paths, and `urls` mounts them."""
