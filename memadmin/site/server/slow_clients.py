"""Moves bodies to and from clients, and gives up on one that stops, or only trickles."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import IO, Any

from memadmin.core import limits
from memadmin.core.errors import Invalid, Problem

PATIENCE_SECONDS = 15
MIN_BYTES_PER_SECOND = 4 * limits.KIB

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class BodyTimeout(Problem):
    status = 408
    code = "request_timeout"

    def __init__(self) -> None:
        super().__init__("The request's body stopped arriving, or came too slowly. Send it again.")


class Patience:
    """The time that a client has left. Waiting for it uses that up, and each byte that it moves wins some back."""

    def __init__(self, most_seconds: float) -> None:
        self.seconds = self._most_seconds = most_seconds

    def account(self, *, waited_since: float, size: int) -> None:
        left = self.seconds - (time.monotonic() - waited_since)
        self.seconds = min(left + size / MIN_BYTES_PER_SECOND, self._most_seconds)


async def receive_body(receive: Receive, file: IO[bytes], limit: int) -> int:
    """Write a request's body to the file, and return its size. Stop as soon as that is over the limit."""
    patience = Patience(PATIENCE_SECONDS)
    size = 0
    while size <= limit:
        started = time.monotonic()
        try:
            async with asyncio.timeout(patience.seconds):
                message = await receive()
        except TimeoutError:
            raise BodyTimeout from None
        if message["type"] == "http.disconnect":
            raise Invalid("The request's body was cut short.")
        piece = message.get("body", b"")
        size += file.write(piece)
        if not message.get("more_body"):
            break
        patience.account(waited_since=started, size=len(piece))
    return size


class Stream:
    """Sends an answer in pieces, from the thread that makes them."""

    # The server ends every stream as if it were whole, so one that is not must say so itself.
    CUT_SHORT = b"\n\0This download was cut short. Download it again.\n"

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._loop = asyncio.get_running_loop()
        # A reader seems to pause for longer than a sender, since the buffers between empty in large steps.
        self._patience = Patience(4 * PATIENCE_SECONDS)
        self._disconnect: asyncio.Task[None] | None = None
        self._sending: asyncio.Future[None] | None = None

    @property
    def has_begun(self) -> bool:
        return self._disconnect is not None

    def write(self, start: Message, piece: bytes) -> bool:
        """Send a piece, and return whether the client is still reading. Call it from a thread."""
        return asyncio.run_coroutine_threadsafe(self._write(start, piece), self._loop).result()

    async def finish(self, last_piece: bytes) -> None:
        """End the answer. This waits for a client that has stalled, but holds no thread."""
        assert self._disconnect
        if self._sending:
            await self._sending
        await self._send({"type": "http.response.body", "body": last_piece})
        self._disconnect.cancel()

    async def _write(self, start: Message, piece: bytes) -> bool:
        if not self._disconnect:
            self._disconnect = asyncio.create_task(self._wait_for_disconnect())
            await self._send(start)
        started = time.monotonic()
        message = {"type": "http.response.body", "body": piece, "more_body": True}
        self._sending = asyncio.ensure_future(self._send(message))
        sent, _ = await asyncio.wait([self._sending], timeout=self._patience.seconds)
        self._patience.account(waited_since=started, size=len(piece))
        return bool(sent) and not self._disconnect.done()

    async def _wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
