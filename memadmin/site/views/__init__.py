"""The pages that belong to no feature: the first run, and a project's backend."""
