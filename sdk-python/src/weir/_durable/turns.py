import asyncio
from bisect import insort

# A result takes a few turns of the loop to pass up through each `gather` or task group above it.
LOOP_TURNS_BETWEEN = 8
LIVE = 2**63


class Turns:
    """Lets the steps on one event loop return one at a time, in the order in which they ended.

    Branches that run side by side then go on in the same order when they are replayed, and so give the
    same keys to their next steps.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._ready: list[tuple[int, asyncio.Future[None]]] = []

    async def take(self, sequence: int) -> None:
        """`sequence` is that of a stored step, or `LIVE` for one that has just ended."""
        turn = self._loop.create_future()
        if not self._ready:
            self._loop.call_soon(self._count_down, LOOP_TURNS_BETWEEN)
        insort(self._ready, (sequence, turn), key=lambda each: each[0])
        await turn

    def _count_down(self, left: int) -> None:
        if not left:
            _, turn = self._ready.pop(0)
            if not turn.done():
                turn.set_result(None)
        if self._ready:
            self._loop.call_soon(self._count_down, left - 1 if left else LOOP_TURNS_BETWEEN)
