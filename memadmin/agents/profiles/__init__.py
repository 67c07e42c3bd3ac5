"""An agent's profile: its default scope, its namespaces and what it captures."""
