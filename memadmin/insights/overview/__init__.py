"""The overview of a project or app: roll-ups, and their charts."""
