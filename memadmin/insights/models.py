"""Django looks for models only here. Each lives with its feature."""
