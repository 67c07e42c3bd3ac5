"""Stores that live at Mem0. Every read is a live call, and is checked here whatever Mem0 returns."""
