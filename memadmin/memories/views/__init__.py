"""The pages for finding and changing memories."""
