"""Decides when each leased task may begin. It does no I/O, and reads no clock."""

from collections.abc import Iterator
from itertools import islice

from weir._worker.attempt import Attempt

# One more task may be confirmed at a time for every so many that were confirmed and have begun.
BEGUN_PER_CONFIRMATION = 8
MAX_WAIT_S = 1
MAX_WAIT_TO_BE_ALONE_S = 300

# A dict keeps the order of arrival.
Attempts = dict[Attempt, None]


class Line:
    """A task waits, is admitted to a slot, is confirmed if it needs to be, and then runs."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._waiting: Attempts = {}
        self._waiting_to_confirm: Attempts = {}
        self._waiting_suspects: Attempts = {}
        self._admitted: Attempts = {}
        self.running: Attempts = {}
        # Of those that are admitted, the ones with confirm_start.
        self._confirmed_or_confirming: set[Attempt] = set()
        self._begun_after_confirmation = 0
        # The suspects that are admitted or running.
        self._suspects: set[Attempt] = set()
        self.alone: Attempt | None = None
        """A suspect that must be alone, from its arrival until its end."""

    @property
    def has_backlog(self) -> bool:
        """Whether any task has yet to begin, other than suspects that are being kept apart."""
        return bool(self._waiting or self._waiting_to_confirm or self._admitted)

    def unbegun(self) -> list[Attempt]:
        waiting = [*self._waiting, *self._waiting_to_confirm, *self._waiting_suspects]
        return [*self._admitted, *waiting]

    def add(self, attempt: Attempt) -> None:
        leased = attempt.leased
        if leased.HasField("suspicion"):
            self._waiting_suspects[attempt] = None
            if leased.suspicion.alone:
                self.alone = attempt
        elif leased.confirm_start:
            self._waiting_to_confirm[attempt] = None
        else:
            self._waiting[attempt] = None

    def admit(self, now_s: float) -> Iterator[Attempt]:
        """Gives slots to the tasks that may have them, and yields each."""
        for attempt in list(self._waiting_suspects):
            if self._room() and self._allows(attempt, now_s):
                del self._waiting_suspects[attempt]
                self._suspects.add(attempt)
                attempt.waiting_since_s = now_s
                yield self._admit(attempt)
        for attempt in list(islice(self._waiting_to_confirm, min(self._room(), self._confirmations_left()))):
            del self._waiting_to_confirm[attempt]
            yield self._admit(attempt)
        for attempt in list(islice(self._waiting, self._room())):
            del self._waiting[attempt]
            yield self._admit(attempt)

    def began(self, attempt: Attempt) -> None:
        del self._admitted[attempt]
        self.running[attempt] = None
        if attempt in self._confirmed_or_confirming:
            self._confirmed_or_confirming.remove(attempt)
            self._begun_after_confirmation += 1

    def remove(self, attempt: Attempt) -> None:
        for each in (
            self.running,
            self._admitted,
            self._waiting,
            self._waiting_to_confirm,
            self._waiting_suspects,
        ):
            if attempt in each:
                del each[attempt]
                break
        self._confirmed_or_confirming.discard(attempt)
        self._suspects.discard(attempt)
        if attempt is self.alone:
            self.alone = None

    def longest_wait_s(self, now_s: float) -> float:
        """Counts waits for the processor or a slot, and not those for the service or a suspect's turn."""
        return max((now_s - each.waiting_since_s for each in self._held_up()), default=0)

    def overdue(self, now_s: float, is_late: bool) -> list[Attempt]:
        """The tasks that have waited so long that another worker should have them."""
        candidates = self._held_up()
        if is_late or not self._room():
            candidates += self._waiting_to_confirm
        overdue = [each for each in candidates if now_s - each.waiting_since_s >= MAX_WAIT_S]
        if not self._room():
            overdue += (each for each in self._waiting_suspects if _has_waited_enough(each, now_s))
        return overdue

    def _held_up(self) -> list[Attempt]:
        return [*self._waiting, *(each for each in self._admitted if not each.is_confirming)]

    def _admit(self, attempt: Attempt) -> Attempt:
        self._admitted[attempt] = None
        if attempt.leased.confirm_start:
            self._confirmed_or_confirming.add(attempt)
        return attempt

    def _room(self) -> int:
        return self._concurrency - len(self._admitted) - len(self.running)

    def _confirmations_left(self) -> int:
        allowed = 1 + self._begun_after_confirmation // BEGUN_PER_CONFIRMATION
        return allowed - len(self._confirmed_or_confirming)

    def _allows(self, suspect: Attempt, now_s: float) -> bool:
        if suspect.leased.confirm_start and not self._confirmations_left():
            return False
        if suspect is self.alone:
            return not (self.running or self._admitted) or _has_waited_enough(suspect, now_s)
        most = min(each.leased.suspicion.max_suspects for each in (suspect, *self._suspects))
        return len(self._suspects) < max(most, 1)


def _has_waited_enough(suspect: Attempt, now_s: float) -> bool:
    return now_s - suspect.waiting_since_s >= MAX_WAIT_TO_BE_ALONE_S
