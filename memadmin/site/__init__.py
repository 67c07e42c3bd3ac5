"""The installation as a whole: serving it, the first run, and the demo."""
