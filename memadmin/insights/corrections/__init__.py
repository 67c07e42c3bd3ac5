"""What staff retracted, and the write check that keeps agents from relearning it."""
