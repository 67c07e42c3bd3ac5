"""Runs `memadmin audit verify --file` without Django's settings, which would make a data folder and secrets."""

import argparse
import sys
from pathlib import Path

from memadmin.audit.offline import verifier
from memadmin.core.errors import Problem

FILE_HELP = "An exported log, a receipt or an evidence pack. It is checked with no database and no secrets."
CHECKPOINT_HELP = "A checkpoint that the log must match."
FINGERPRINT_HELP = "The fingerprint of the key that must have signed."
NOT_BOTH = "Give a tenant or --file, not both."


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser("memadmin audit verify", allow_abbrev=False)
    parser.add_argument("tenant", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, required=True, help=FILE_HELP)
    parser.add_argument("--checkpoint", type=Path, help=CHECKPOINT_HELP)
    parser.add_argument("--fingerprint", help=FINGERPRINT_HELP)
    options = parser.parse_args(args)
    if options.tenant:
        sys.exit(NOT_BOTH)
    try:
        print(verifier.verify_file(options.file, options.checkpoint, options.fingerprint))
    except (Problem, OSError) as problem:
        sys.exit(str(problem))
