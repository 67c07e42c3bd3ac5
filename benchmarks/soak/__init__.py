"""Puts a live installation through faults. `docs/faults.md` has the method and the results."""
