"""Privacy requests, erasure and its receipts, access exports, legal holds and retention."""
