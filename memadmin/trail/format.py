"""Defines the constants of the event format. They need no database, so that a file can be verified anywhere."""

import re

FORMAT_VERSION = 1
GENESIS = "0" * 64  # What a chain's first event follows.
# What an event may contain. No spaces and no "@": a sentence or an email address cannot reach the log by mistake.
CODE = re.compile(r"[A-Za-z0-9_.:#/-]{1,80}")
