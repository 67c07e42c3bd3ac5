"""The database: its engines, locks, short transactions and upkeep."""
