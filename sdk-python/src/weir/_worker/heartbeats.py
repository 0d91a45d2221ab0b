import asyncio
from math import inf

from weir._worker.attempt import Attempt


class Heartbeats:
    """Has a heartbeat sent for each attempt three times in a lease. One timer serves them all."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._due_s: dict[Attempt, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, attempt: Attempt, now_s: float) -> None:
        self._due_s[attempt] = now_s + attempt.lease_s / 3
        self._wake_by(self._due_s[attempt])

    def remove(self, attempt: Attempt) -> None:
        self._due_s.pop(attempt, None)

    def clear(self) -> None:
        self._due_s.clear()

    def _wake_by(self, at_s: float) -> None:
        if at_s < (self._timer.when() if self._timer else inf):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(at_s, self._send_due)

    def _send_due(self) -> None:
        self._timer = None
        now_s = self._loop.time()
        for attempt, due_s in self._due_s.items():
            # Those that are nearly due go too, so that tasks which began at different times share requests.
            if due_s - now_s <= attempt.lease_s / 12 and attempt.carrier:
                self._due_s[attempt] = now_s + attempt.lease_s / 3
                attempt.carrier.send_heartbeat(attempt)
        self._wake_by(min(self._due_s.values(), default=inf))
