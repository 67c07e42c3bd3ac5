"""The overview of a project or app: roll-ups, and the charts that are drawn from them."""
