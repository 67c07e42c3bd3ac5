"""The pages for finding and looking after memories."""
