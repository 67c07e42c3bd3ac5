"""The pages that import, export and copy memories."""
