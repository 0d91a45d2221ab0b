import asyncio
from collections.abc import Awaitable, Callable

from weir._attempt import Attempt
from weir._connection import pause_s
from weir._messages import in_batches
from weir._worker_calls import log

# Most handlers report a cost and then return. This wait lets their results carry it, and saves a call.
WAIT_FOR_RESULT_S = 0.01


class Costs:
    """Sends costs as handlers report them, whatever has become of their attempts, until they are accepted."""

    def __init__(self, send: Callable[[list[Attempt]], Awaitable[bool]], on_idle: Callable[[], None]) -> None:
        self.sending: asyncio.Task[None] | None = None
        # Cleared once the worker has stopped, so that a cost which comes later still is tried once.
        self.retries = True
        self._send = send
        self._on_idle = on_idle
        self._due: set[Attempt] = set()

    def add(self, attempt: Attempt) -> None:
        self._due.add(attempt)
        self.sending = self.sending or asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        """One round at a time, so that all that is reported during a round shares the next."""
        failures = 0
        while self._due:
            await asyncio.sleep(pause_s(failures - 1) if failures else WAIT_FOR_RESULT_S)
            unsent = [attempt for attempt in self._due if attempt.has_unsent_cost]
            self._due.clear()
            refused: list[Attempt] = []
            for batch in in_batches(unsent, lambda attempt: len(attempt.token)):
                if not await self._send(batch):
                    refused += batch
            failures = failures + 1 if refused else 0
            if self.retries:
                self._due.update(refused)
            elif refused:
                log.warning("a stopped worker could not report the costs of %d tasks", len(refused))
        self.sending = None
        self._on_idle()
