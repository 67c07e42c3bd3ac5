"""Support's tools: traces, explanations, undoing a run, the review queue and the overview."""
