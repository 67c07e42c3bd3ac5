"""Stands between memadmin and PostgreSQL, to count round trips and to make each take longer."""

import asyncio
import statistics
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit


class Relay:
    def __init__(self, url: str) -> None:
        self.target = urlsplit(url)
        self.round_trip_seconds = 0.0
        self.round_trips = 0
        self._loop = asyncio.new_event_loop()

    def __enter__(self) -> Self:
        self._server = self._loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1", 0))
        user = self.target.netloc.rpartition("@")[0]
        self.url = self.target._replace(netloc=f"{user}@127.0.0.1:{self._server.sockets[0].getsockname()[1]}").geturl()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)

    def count_round_trips(self, call: Callable[[], object]) -> float:
        """Return the median of many calls, which leaves out new connections and what the worker does meanwhile."""
        counts = []
        for _ in range(200):
            before = self.round_trips
            call()
            counts.append(self.round_trips - before)
        return statistics.median(counts)

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(self.target.hostname, self.target.port or 5432)
        was_answered = True

        async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal was_answered
            with suppress(ConnectionError):
                while data := await reader.read(1 << 20):
                    if reader is from_client and was_answered:
                        self.round_trips += 1
                        await asyncio.sleep(self.round_trip_seconds)
                    was_answered = reader is from_server
                    writer.write(data)
            writer.close()

        await asyncio.gather(pass_on(from_client, to_server), pass_on(from_server, to_client))
