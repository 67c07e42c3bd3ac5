"""The management API, with which other systems do what staff do in the dashboard."""
