"""The Agents section of the dashboard."""
