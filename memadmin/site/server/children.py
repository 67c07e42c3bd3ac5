"""Child processes that never outlive `serve`: how it starts and stops them, and how they notice its end."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

logger = logging.getLogger(__name__)

GRACE_SECONDS = 5
RESTART_SECONDS = 3

_STDIN = 0
_STDERR = 2
_FEW_HEAPS = {"MALLOC_ARENA_MAX": "2"}  # glibc would give each thread a heap, and each would keep what it once needed.


class ChildProcess:
    """A module that runs in a process group of its own, so that whatever it starts can be ended with it."""

    def __init__(self, name: str, module: str, *args: str, env: Mapping[str, str]) -> None:
        self.name = name
        # -P keeps the working folder off the import path.
        self._command = [sys.executable, "-P", "-m", module, *args]
        self._env = _FEW_HEAPS | dict(os.environ) | dict(env)
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def restart_if_stopped(self) -> None:
        if self._process and not self.is_alive:
            logger.warning("The %s stopped (exit status %s). Starting it again.", self.name, self._process.returncode)
            self.kill()
        if not self._process and time.monotonic() - self._started >= RESTART_SECONDS:
            self._start()

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a group that has exited.
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None

    def _start(self) -> None:
        self._started = time.monotonic()
        # It stays in this session, since Linux weighs priorities only within one. To a terminal that makes it a
        # background job, which `stty tostop` would stop at its first log line unless it inherits this.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        self._process = subprocess.Popen(
            self._command, env=self._env, stdin=subprocess.PIPE, stdout=_STDERR, process_group=0
        )


def stop_children(children: Sequence[ChildProcess]) -> None:
    """Let each finish what it is doing, for a few seconds. A job that is cut short goes on after the next start."""
    for child in children:
        child.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(child.is_alive for child in children) and time.monotonic() < deadline:
        time.sleep(0.05)
    for child in children:
        child.kill()


def exit_with_parent() -> None:
    """End this child when `serve` ends. Its standard input is a pipe from there, which closes however that ends."""

    def watch() -> None:
        os.read(_STDIN, 1)
        os.killpg(0, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    # Python's own hook would print the exception's message, which may quote a memory.
    sys.excepthook = lambda kind, error, frames: logger.error("Stopped by an error.", exc_info=error)
