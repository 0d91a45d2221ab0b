import asyncio
from collections import deque
from collections.abc import Callable
from math import inf

from weir.v1.handler_step_pb2 import StreamWrite

WRITE_BYTES = 1024 * 1024
# What a chunk adds to a request, beyond its text.
FRAME_BYTES = 16
# Each write is a commit, so the chunks of this long share one.
WRITE_EVERY_S = 0.04

Send = Callable[[StreamWrite, Callable[[], None]], None]
"""Sends a write, and calls back once it is answered."""


class Chunks:
    """Sends an attempt's chunks in order, one write at a time."""

    def __init__(self, loop: asyncio.AbstractEventLoop, send: Send) -> None:
        self._loop = loop
        self._send = send
        self._unsent: deque[tuple[str, str, int]] = deque()
        self._added = self._sent = self._stored = 0
        self.sent_bytes = 0
        self._sent_s = -inf
        self._timer: asyncio.TimerHandle | None = None
        # How many chunks each needs to have stored.
        self._flushes: deque[tuple[int, Callable[[], None]]] = deque()

    def add(self, key: str, text: str, size: int) -> None:
        self._unsent.append((key, text, size))
        self._added += 1
        self._plan()

    def flush(self, then: Callable[[], None]) -> None:
        """Calls back once all that has been added so far is stored."""
        if self._stored == self._added:
            then()
        else:
            self._flushes.append((self._added, then))
            self._plan()

    def _plan(self) -> None:
        if self._sent > self._stored or not self._unsent:
            return
        if self._flushes:
            self._send_some()
        elif self._timer is None:
            self._timer = self._loop.call_at(max(self._sent_s + WRITE_EVERY_S, 0), self._send_some)

    def _send_some(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._sent_s = self._loop.time()
        write, total, last_key = StreamWrite(offset=self._sent), 0, None
        while self._unsent and total < WRITE_BYTES:
            key, text, size = self._unsent.popleft()
            if key != last_key:
                texts, last_key = write.groups.add(key=key).chunks_json, key
                total += len(key.encode())
            texts.append(text)
            total += size + FRAME_BYTES
            self.sent_bytes += size
            self._sent += 1
        self._send(write, self._answered)

    def _answered(self) -> None:
        self._stored = self._sent
        while self._flushes and self._flushes[0][0] <= self._stored:
            self._flushes.popleft()[1]()
        self._plan()
