"""How many tasks the worker leases, and on which streams. It does no I/O, and reads no clock."""

from collections.abc import Sequence

FIRST_SIZE = 8
# A task or a timer that is this late shows that handlers are using up the processor.
LATE_S = 0.25
# Each thread that computes delays the worker by 5 ms whenever it needs the interpreter, many times in a
# request. More threads would do no more work, so the window stops growing long before timers are late.
MAX_USUAL_LAG_S = 0.02
# How much the latest lag counts in the usual one.
LAG_WEIGHT = 0.25


class Window:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self.size = min(FIRST_SIZE, concurrency)
        self.is_late = False
        self._usual_lag_s = 0.0

    def note_lag(self, lag_s: float) -> None:
        """How long a thread that was due to run had to wait."""
        self._usual_lag_s += LAG_WEIGHT * (min(lag_s, LATE_S) - self._usual_lag_s)

    def note_delay(self, delay_s: float, running: int) -> None:
        self.is_late = delay_s >= LATE_S
        if self.is_late:
            self.size = max(1, min(self.size, running))

    def grow(self, in_use: int) -> None:
        """Call it when every task has begun."""
        if 2 * in_use >= self.size and not self.is_late and self._usual_lag_s < MAX_USUAL_LAG_S:
            self.size = min(2 * self.size, self._concurrency)


def shares(size: int, held: Sequence[int]) -> list[int]:
    """Divides `size` slots among streams: each gets the tasks that it holds, and a part of the rest."""
    slots: list[int] = []
    for count in held:
        slots.append(min(count, size))
        size -= slots[-1]
    return [count + size // len(held) + (at < size % len(held)) for at, count in enumerate(slots)]
