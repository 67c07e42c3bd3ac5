"""A survey lists a project at Mem0 once, for the counts, the list of people, the review queue and retention."""
