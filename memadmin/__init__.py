"""A dashboard and API for looking after what AI agents remember."""

import os

# Requests already run side by side, and numpy's own threads would only spin beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
