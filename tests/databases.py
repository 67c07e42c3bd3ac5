"""Databases for live installations. Each starts as a copy of one that was migrated once, since migrating is slow."""

import atexit
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
from psycopg.types.string import TextLoader

SERVER = os.environ.get("TEST_DATABASE_URL", "")  # PostgreSQL, in place of SQLite.
FILE = "memadmin.sqlite3"


def prepare(data_dir):
    """The DATABASE_URL of a migrated database, which is the same for as long as the folder is."""
    if SERVER:
        return _of_folder(data_dir.resolve())
    if not (data_dir / FILE).exists():
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy(_template() / FILE, data_dir)
    return ""


def create(options=""):
    """The URL of a new PostgreSQL database, which is dropped when the tests end."""
    name = f"{_name(SERVER)}_live_{uuid4().hex[:12]}"
    query(_url("postgres"), f'CREATE DATABASE "{name}" {options}')
    atexit.register(query, _url("postgres"), f'DROP DATABASE "{name}" WITH (FORCE)')
    return _url(name)


def query(where, sql):
    """Run SQL at a PostgreSQL URL or in a SQLite file. JSON comes back as text from both."""
    if isinstance(where, Path):
        with closing(sqlite3.connect(where, timeout=30, isolation_level=None)) as database:
            return database.execute(sql).fetchall()
    with psycopg.connect(where, autocommit=True) as database:
        database.adapters.register_loader("jsonb", TextLoader)
        cursor = database.execute(sql)
        return cursor.fetchall() if cursor.description else []


@cache
def _of_folder(data_dir):
    return create(f'TEMPLATE "{_name(_template())}"')


@cache
def _template():
    folder, url = tempfile.mkdtemp(), create() if SERVER else ""
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    env = os.environ | {"MEMADMIN_DATA_DIR": folder, "MEMADMIN_ENV_FILE": "", "DATABASE_URL": url}
    subprocess.run([sys.executable, "-P", "-m", "memadmin", "migrate", "-v0", "--skip-checks"], env=env, check=True)
    return url or Path(folder)


def _name(url):
    return urlsplit(url).path.strip("/")


def _url(name):
    return urlsplit(SERVER)._replace(path=f"/{name}").geturl()
