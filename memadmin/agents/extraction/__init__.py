"""The optional extractor, which turns conversations into short facts in the local store."""
