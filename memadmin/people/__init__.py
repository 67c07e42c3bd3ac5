"""The people whom memories are about."""
