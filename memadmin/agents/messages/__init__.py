"""Reads the messages of a conversation, and decides what to store from them."""
