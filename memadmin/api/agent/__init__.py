"""The agent routes: what a framework's memory plugin does, in one call from any language."""
