"""Runs Python in a process of its own, on a data folder with a real database file."""

import os
import subprocess
import sys
from pathlib import Path


def python(data_dir, *args, stdin=b"", **variables):
    own = {"MEMADMIN_DATA_DIR": str(data_dir), "MEMADMIN_EMBEDDING_MODEL": ""}
    environment = os.environ | own | {"DJANGO_SETTINGS_MODULE": "memadmin.settings"} | variables
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *args], input=stdin, capture_output=True, cwd=root, env=environment)


def memadmin(data_dir, *args, **options):
    return python(data_dir, "-m", "memadmin", *args, **options)
