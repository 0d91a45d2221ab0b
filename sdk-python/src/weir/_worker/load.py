"""Tells the service and the log how the worker's slots are used, and when handlers do not return."""

from collections.abc import Collection
from math import inf

from weir._worker.attempt import Attempt
from weir._worker.options import WorkerOptions
from weir._worker.trouble import log
from weir.v1.worker_service_pb2 import WorkerLoad

CHECK_EVERY_S = 0.5
SEND_EVERY_S = 5
OVERDUE_S = 5
STALL_S = 60
REPEAT_S = 60


class Load:
    def __init__(self, options: WorkerOptions) -> None:
        self._options = options
        self.latest = WorkerLoad(slots=options.concurrency)
        self.last_change_s = 0.0
        """When a handler last began or ended."""
        self._checked_s = -inf
        self._sent_s: float | None = None
        self._stall_logged_s = -inf
        self._overdue_logged_s: dict[Attempt, float] = {}

    def check(self, running: Collection[Attempt], window: int, now_s: float) -> bool:
        """Brings `latest` up to date, and says whether to send it. `running` has the oldest first."""
        if now_s - self._checked_s < CHECK_EVERY_S:
            return False
        self._checked_s = now_s
        overdue = [each for each in running if now_s - (each.stopped_s or now_s) > OVERDUE_S]
        self._log_overdue(overdue, now_s)
        # A handler that blocks the event loop keeps the window small, and so takes every slot that is usable.
        is_full = len(running) >= window
        stalled = is_full and (len(overdue) == len(running) or now_s - self.last_change_s >= STALL_S)
        has_changed = stalled != self.latest.stalled
        self.latest = WorkerLoad(
            slots=self._options.concurrency,
            busy_slots=len(running),
            overdue_slots=len(overdue),
            stalled=stalled,
        )
        if longest := next(iter(running), None):
            self.latest.longest_handler = longest.handler.name
            self.latest.longest_time.FromMilliseconds(int((now_s - longest.began_s) * 1000))
            if stalled and (has_changed or now_s - self._stall_logged_s >= REPEAT_S):
                self._stall_logged_s = now_s
                self._log(
                    f"has stalled, with {len(running)} slots taken and none coming free", longest, now_s
                )
        self._sent_s = self._sent_s or now_s
        is_due = has_changed or now_s - self._sent_s >= SEND_EVERY_S
        if is_due:
            self._sent_s = now_s
        return is_due

    def _log_overdue(self, overdue: list[Attempt], now_s: float) -> None:
        self._overdue_logged_s = {each: self._overdue_logged_s.get(each, -inf) for each in overdue}
        for attempt, logged_s in self._overdue_logged_s.items():
            if now_s - logged_s >= REPEAT_S:
                self._overdue_logged_s[attempt] = now_s
                self._log("has a slot that is overdue, since its handler was told to stop", attempt, now_s)

    def _log(self, what: str, attempt: Attempt, now_s: float) -> None:
        message = "worker %r %s: handler %r of run %s has not returned after %d s"
        run_id, took_s = attempt.leased.run_id, now_s - attempt.began_s
        log.error(message, self._options.id, what, attempt.handler.name, run_id, took_s)
