"""The pages that place and release legal holds. `people.legal_holds` has the rules."""
