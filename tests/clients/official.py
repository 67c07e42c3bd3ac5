"""Mem0's official clients, unchanged, each in a process and an environment of its own.

    with python_client() as client:
        client.connect(server.url, key)
        client.add("Keeps bees", user_id="alice")

Every other method is the `MemoryClient`'s, with JSON for its arguments and its result. What it throws is a `Raised`.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.conftest import lacking
from tests.live import PATIENCE_SECONDS

HERE = Path(__file__).parent
PYTHON_2, PYTHON_1 = "2.2.1", "1.0.11"  # npm's version is in package.json.


class Raised(Exception):
    """An exception in the client's process. `kind` is the name of its class."""

    def __init__(self, kind, message):
        super().__init__(f"{kind}: {message}")
        self.kind = kind


class Client:
    """Sends each call to a driver as a line of JSON, and reads a line back."""

    def __init__(self, process):
        self._process = process

    def connect(self, host, key, **options):
        """Make a new `MemoryClient`, which takes the calls that follow."""
        self.call("connect", host, key, **options)

    def call(self, method, /, *args, **kwargs):
        print(json.dumps({"method": method, "args": args, "kwargs": kwargs}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, "The client's process stopped. Its standard error says why."
        answer = json.loads(line)
        if "raised" in answer:
            raise Raised(answer["raised"], answer["message"])
        return answer.get("result")

    def __getattr__(self, method):
        return partial(self.call, method)


@contextmanager
def python_client(version=PYTHON_2):
    if not shutil.which("uv"):
        lacking("uv, to install Mem0's Python client")
    uv = ["uv", "run", "--quiet", "--isolated", "--no-project", "--with", f"mem0ai=={version}"]
    with tempfile.TemporaryDirectory() as folder, _drive([*uv, "python", "-I", HERE / "driver.py"], folder) as client:
        yield client


@contextmanager
def npm_client():
    """Keywords become the object of options that a method takes last."""
    if not (shutil.which("node") and shutil.which("npm")):
        lacking("node and npm, to run Mem0's npm client")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("package.json", "package-lock.json", ".npmrc", "driver.js"):
            shutil.copy(HERE / name, folder)
        subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder, check=True, timeout=5 * PATIENCE_SECONDS)
        with _drive(["node", "driver.js"], folder) as client:
            yield client


@contextmanager
def _drive(command, folder):
    # The clients report to their maker, and keep a file in the home folder, unless they are told otherwise.
    env = os.environ | {"MEM0_TELEMETRY": "false", "MEM0_DIR": folder}
    pipe = subprocess.PIPE
    # Leaving the block closes the driver's input, which ends it.
    with subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        yield Client(process)
