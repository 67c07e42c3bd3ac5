"""The ledger: what a restore must not undo, and how each kind of decision is applied again."""
