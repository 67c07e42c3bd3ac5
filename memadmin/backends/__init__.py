"""The contract that every store of memories meets, and the stores."""
