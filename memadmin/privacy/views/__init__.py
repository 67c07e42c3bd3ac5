"""The pages of the Privacy section."""
