"""What the installation stands on, and a trial takes away: a disk and a PostgreSQL server, both of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from benchmarks.bench import processes
from tests.live import Server


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_pids(server: Server, module: str) -> list[int]:
    """Return those of this server's own processes that run the module."""
    with suppress(OSError):  # One ended just now.
        return [int(each.name) for each in processes(server) if module in (each / "cmdline").read_text()]
    return find_pids(server, module)


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk: Path) -> Iterator[None]:
    assert disk.is_mount(), "Only the small disk may be filled."
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        while True:
            ballast.write(bytes(1 << 20))
    try:
        yield
    finally:
        (disk / "ballast").unlink()


class Cluster:
    def __init__(self, programs: Path, parent: Path) -> None:
        self.programs, self.folder, self.port = programs, parent / "postgresql", free_port()
        self.user = None if os.geteuid() else "nobody"  # PostgreSQL refuses to run as root.
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def __enter__(self) -> Self:
        self.folder.mkdir()
        self.log = Path(tempfile.mkdtemp(), "log")  # Not on the disk that a trial fills.
        if self.user:
            self.folder.parent.chmod(0o711)
            shutil.chown(self.folder, self.user)
            shutil.chown(self.log.parent, self.user)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.log.parent)

    def start(self) -> None:
        self.crash()
        options = f"-p {self.port} -k '' -h 127.0.0.1 -c max_connections=400"
        self._run("pg_ctl", "start", "-l", str(self.log), "-o", options)

    def read_log(self) -> str:
        return self.log.read_text()

    def crash(self) -> None:
        with suppress(subprocess.CalledProcessError):  # It was not running.
            self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program: str, *args: str) -> None:
        command = [self.programs / program, "-D", self.folder, *args]
        subprocess.run(command, user=self.user, cwd="/", check=True, capture_output=True)
