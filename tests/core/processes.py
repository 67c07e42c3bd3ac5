"""Runs Python in a process of its own, on a data folder with a real database."""

import subprocess
import sys
from pathlib import Path

from tests.live import Installation


def python(data_dir, *args, stdin=b"", **variables):
    own = {"MEMADMIN_EMBEDDING_MODEL": "", "DJANGO_SETTINGS_MODULE": "memadmin.settings"}
    environment = Installation(data_dir, **own | variables).env
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *args], input=stdin, capture_output=True, cwd=root, env=environment)


def memadmin(data_dir, *args, **options):
    return python(data_dir, "-m", "memadmin", *args, **options)
