"""Takes each attempt from its lease to its acknowledged result. All of it runs on the worker's loop."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic

from weir._inbox import Inbox
from weir._transport.connection import Connection
from weir._worker.attempt import Attempt
from weir._worker.carrier import Carrier, Parcel
from weir._worker.costs import plan_cost
from weir._worker.heartbeats import Heartbeats
from weir._worker.line import Line
from weir._worker.load import Load
from weir._worker.options import WorkerOptions
from weir._worker.outcome import released
from weir._worker.runner import Runner
from weir._worker.step_calls import StepCalls
from weir._worker.streams import Streams
from weir._worker.trouble import log
from weir._worker.unary import UnaryCalls
from weir._worker.window import LATE_S, Window
from weir.v1.handler_step_pb2 import StepCall, StepReply
from weir.v1.worker_service_pb2 import LeasedTask, TaskResult

TICK_S = 0.1
# A result waits for others for this part of the time that its handler took, so that slow steps share writes.
RESULT_DELAY_PART = 0.01
MAX_RESULT_DELAY_S = 0.01
DEFAULT_GRACE_S = 20
# After its grace period, a stop waits so long for abandoned handlers, and then for acknowledgements.
ABANDONED_S = 1
LAST_REPORTS_S = 4


def _delay_s(took_s: float) -> float:
    return min(took_s * RESULT_DELAY_PART, MAX_RESULT_DELAY_S)


class Worker:
    """Only `inbox`, `runner`, `stopped` and `is_draining` are for other threads."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, connection: Connection, options: WorkerOptions
    ) -> None:
        self._loop = loop
        self.connection = connection
        self._options = options
        self.inbox = Inbox(loop, self.settle)
        self.runner = Runner(self)
        self.stopped: Future[None] = Future()
        # A future that is running cannot be cancelled by those who wait for it.
        self.stopped.set_running_or_notify_cancel()
        # By token, until they end.
        self._attempts: dict[str, Attempt] = {}
        self._line = Line(options.concurrency)
        self._window = Window(options.concurrency)
        self._load = Load(options)
        self._heartbeats = Heartbeats(loop)
        self._streams = Streams(loop, connection, options, self)
        self._unary = UnaryCalls(loop, connection, options.id, self)
        self._calls = StepCalls()
        self._to_start: list[Attempt] = []
        self._just_begun = 0
        self._should_rebalance = False
        self._draining: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    @property
    def is_draining(self) -> bool:
        return self._draining is not None

    @property
    def is_crowded(self) -> bool:
        return self.is_draining or 2 * len(self._line.running) > self._options.concurrency

    def start(self) -> None:
        self._streams.start(lambda: self._load.latest)
        self._tick(monotonic())

    def stop(self, grace_s: float) -> None:
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain(grace_s))
            self._withdraw(self._line.unbegun())

    def loop_ended(self) -> None:
        self.stop(DEFAULT_GRACE_S)

    def leased(self, carrier: Carrier, task: LeasedTask, state_json: str) -> None:
        now_s = monotonic()
        attempt = Attempt(task, state_json, self._options.handlers[task.handler], now_s)
        self._attempts[attempt.token] = attempt
        carrier.add(attempt)
        self._should_rebalance = True
        if self._draining or self._line.alone:
            self._withdraw([attempt])
            return
        self._heartbeats.add(attempt, now_s)
        self._line.add(attempt)
        if self._line.alone:
            self._withdraw(each for each in self._line.unbegun() if each is not attempt)

    def stale(self, tokens: Iterable[str]) -> None:
        for token in tokens:
            if attempt := self._attempts.get(token):
                self._withdraw([attempt])
                self._tell_to_stop(attempt)

    def acknowledged(self, parcel: Parcel) -> None:
        for attempt in parcel.starting:
            if attempt.is_confirming:
                attempt.is_confirming = False
                attempt.waiting_since_s = monotonic()
                self._to_start.append(attempt)
        for attempt, cost_units in parcel.costs:
            attempt.acked_cost_units = max(attempt.acked_cost_units, cost_units)
            self._forget_if_done(attempt)
        for attempt, result in parcel.results:
            # A request that was sent again may be acknowledged on both streams.
            if attempt.carrier and attempt.results and attempt.results[0] is result:
                del attempt.results[0]
                attempt.carrier.acknowledge_result(attempt)
                if result.HasField("cost_units"):
                    attempt.acked_cost_units = max(attempt.acked_cost_units, result.cost_units)
                if result.still_running:
                    self._unary.adopt(attempt)
                self._forget_if_done(attempt)

    def began(self, attempt: Attempt) -> None:
        self._line.began(attempt)
        self._just_begun += 1
        self._load.last_change_s = attempt.began_s
        waited_s = attempt.began_s - attempt.waiting_since_s
        if not attempt.handler.is_async:
            self._window.note_lag(waited_s)
        if waited_s >= LATE_S:
            self._window.note_delay(waited_s, len(self._line.running))
        if attempt.leased.HasField("timeout"):
            at_s = attempt.began_s + attempt.leased.timeout.ToMilliseconds() / 1000
            attempt.timeout = self._loop.call_at(at_s, self._tell_to_stop, attempt)

    def ended(self, attempt: Attempt, result: TaskResult | None) -> None:
        """Without a result, the lease is left to run out."""
        now_s = self._load.last_change_s = monotonic()
        self._end(attempt)
        if result:
            self._report(attempt, result, _delay_s(now_s - attempt.began_s))
        else:
            self._forget_if_done(attempt)

    def cost_reported(self, attempt: Attempt, total_units: int) -> None:
        attempt.cost_units = max(attempt.cost_units, total_units)
        if attempt.carrier is None and not attempt.is_done:
            self._streams.any_carrier.add(attempt)
        plan_cost(attempt, self._loop)

    def call(
        self, attempt: Attempt, call: StepCall, took_s: float, then: Callable[[StepReply], None]
    ) -> None:
        """`took_s` is how long the work took that the call tells of."""
        self._calls.send(attempt, call, _delay_s(took_s), then)

    def replied(self, reply: StepReply) -> None:
        self._calls.answer(reply)

    def cut_off(self, attempt: Attempt) -> None:
        """Unwinds a handler that is suspended or handed over."""
        self._tell_to_stop(attempt)

    def settle(self) -> None:
        """Acts on all that has changed: begins the tasks that may begin, and asks for as many as can."""
        now_s = monotonic()
        for attempt in self._line.admit(now_s):
            if attempt.leased.confirm_start and attempt.carrier:
                attempt.is_confirming = True
                attempt.carrier.send_starting(attempt)
            else:
                self._to_start.append(attempt)
        if self._to_start:
            self.runner.start(self._to_start)
            self._to_start = []
        if self._just_begun and not self._line.has_backlog:
            # Quick handlers have ended by the time that the worker hears of their beginning.
            self._window.grow(max(self._just_begun, len(self._attempts)))
            self._just_begun = 0
        size = 0 if self._draining or self._line.alone else self._window.size
        self._streams.settle(size, rebalance=self._should_rebalance)
        self._should_rebalance = False
        self._changed.set()

    def _tick(self, due_s: float) -> None:
        now_s = monotonic()
        if self.stopped.done() and (self.connection.closed or not self._attempts):
            return self._heartbeats.clear()
        self._loop.call_at(now_s + TICK_S, self._tick, now_s + TICK_S)
        # Time in which the worker itself was held up says nothing about the service.
        self._streams.note_time(TICK_S if now_s - due_s < LATE_S else 0)
        self._window.note_lag(now_s - due_s)
        delay_s = max(now_s - due_s, self._line.longest_wait_s(now_s), self.runner.lag_s(now_s))
        self._window.note_delay(delay_s, len(self._line.running))
        self._withdraw(self._line.overdue(now_s, self._window.is_late))
        if not self._line.has_backlog:
            self._window.grow(len(self._attempts))
        if self._load.check(self._line.running, self._window.size, now_s):
            self._streams.send_load(self._load.latest)
        self._should_rebalance = True
        self.settle()

    def _withdraw(self, attempts: Iterable[Attempt]) -> None:
        """Releases those of these tasks whose handlers have not begun."""
        for attempt in attempts:
            if attempt.claim.acquire(blocking=False):
                self._end(attempt)
                self._report(attempt, released())

    def _tell_to_stop(self, attempt: Attempt) -> None:
        """The attempt goes on until its handler has ended, as it may yet succeed."""
        if not attempt.has_ended and attempt.stopped_s is None:
            attempt.stopped_s = monotonic()
            self.runner.tell_to_stop(attempt)
            if attempt.on_stop:
                attempt.on_stop()

    def _end(self, attempt: Attempt) -> None:
        attempt.has_ended = True
        attempt.is_confirming = False
        attempt.on_stop = None
        self._calls.drop(attempt)
        self._attempts.pop(attempt.token, None)
        self._line.remove(attempt)
        self._heartbeats.remove(attempt)
        if attempt.timeout:
            attempt.timeout.cancel()

    def _report(self, attempt: Attempt, result: TaskResult, within_s: float = 0) -> None:
        result.token = attempt.token
        if attempt.cost_units >= 0:
            result.cost_units = attempt.sent_cost_units = attempt.cost_units
        attempt.results.append(result)
        # An abandoned handler's result must not overtake the release, or it would use up an attempt.
        if attempt.carrier and len(attempt.results) == 1:
            attempt.carrier.send_result(attempt, within_s)

    def _forget_if_done(self, attempt: Attempt) -> None:
        if attempt.carrier and attempt.is_done:
            attempt.carrier.remove(attempt)

    async def _drain(self, grace_s: float) -> None:
        def is_drained() -> bool:
            return self._streams.is_idle and not self._unary.attempts

        try:
            await self._until(is_drained, grace_s)
            for attempt in list(self._attempts.values()):
                attempt.is_abandoned = True
                self._tell_to_stop(attempt)
                self._report(attempt, released(still_running=True))
            await self._until(is_drained, ABANDONED_S)
            await self._until(lambda: self._streams.is_idle, LAST_REPORTS_S)
            if not self._streams.is_idle:
                log.error("worker %r stopped before the service had acknowledged it all", self._options.id)
            await self._streams.close(self._unary)
        finally:
            self.runner.stop()
            self.stopped.set_result(None)

    async def _until(self, condition: Callable[[], bool], limit_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(limit_s):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
