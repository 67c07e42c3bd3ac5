"""Runs the real `memadmin` command, in processes of its own, on a data folder that a test owns."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests import databases

PATIENCE_SECONDS = 120


def wait_for(condition, what):
    """Return the condition's first true result."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return result


@dataclass
class Server:
    process: subprocess.Popen
    output: Path
    errors: Path
    url: str = ""

    @property
    def link(self):
        """The single-use link, or "" if none was printed."""
        return self.output.read_text().strip()

    @property
    def log(self):
        return self.errors.read_text()


class Installation:
    """`Installation(tmp_path, MEMADMIN_EMBEDDING_MODEL="")`: keywords set environment variables, and None unsets.

    Its database is already migrated, and of the kind under test, unless DATABASE_URL is one of the keywords.
    """

    def __init__(self, data_dir, *, command=(sys.executable, "-P", "-m", "memadmin"), cwd=None, **env):
        self.data_dir, self.command, self.cwd = Path(data_dir), list(command), cwd
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEMADMIN_")}
        ours = {"MEMADMIN_DATA_DIR": str(data_dir), "MEMADMIN_ENV_FILE": ""}
        if "DATABASE_URL" not in env:
            ours["DATABASE_URL"] = databases.prepare(self.data_dir)
        self.env = {name: str(value) for name, value in (inherited | ours | env).items() if value is not None}

    def attempt(self, *args):
        """Run a command that may fail, and return the finished process."""
        command = [*self.command, *map(str, args)]
        return subprocess.run(
            command, env=self.env, cwd=self.cwd, input="", capture_output=True, text=True, timeout=5 * PATIENCE_SECONDS
        )

    def run(self, *args):
        """Run a command, and return its standard output."""
        done = self.attempt(*args)
        assert done.returncode == 0, f"`memadmin {args[0] if args else ''}` failed:\n{done.stderr}"
        return done.stdout

    def query(self, sql):
        """Read the database, for what no command or route shows."""
        return databases.query(self.env.get("DATABASE_URL") or self.data_dir / databases.FILE, sql)

    @contextmanager
    def start(self, *args):
        """Start `serve`, on a free port unless one is named, without waiting until it is ready."""
        command = [*self.command, "serve", "--port", "0", *map(str, args)]
        with tempfile.TemporaryDirectory() as folder:
            output, errors = Path(folder, "output"), Path(folder, "errors")
            with output.open("w") as out, errors.open("w") as err:
                process = subprocess.Popen(
                    command, env=self.env, cwd=self.cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err
                )
            try:
                yield Server(process, output, errors)
            finally:
                process.terminate()
                try:
                    process.wait(PATIENCE_SECONDS)
                finally:
                    process.kill()
                    sys.stderr.write(errors.read_text())  # pytest shows it beside a failure.

    @contextmanager
    def serve(self, *args):
        """Start `serve`, and yield the server once it is ready."""

        def ready():
            assert server.process.poll() is None, f"`memadmin serve` stopped:\n{server.log}"
            return re.search(r"Serving at (\S+)\. ", server.log)

        with self.start(*args) as server:
            server.url = wait_for(ready, "the server")[1]
            yield server
