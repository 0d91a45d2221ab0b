import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from weir._attempt import Attempt, failed, released
from weir._connection import Connection, pause_s
from weir._costs import Costs
from weir._errors import invalid
from weir._handler import Handler
from weir._messages import MAX_BATCH_BYTES, MAX_BATCH_SIZE, in_batches
from weir._worker_calls import WorkerCalls, choose_handlers, log
from weir._workflow import Workflow
from weir.v1.worker_service_pb2 import LeasedTask, TaskCost, TaskResult

# How long the last reports may take once the grace period and the last poll are over.
LAST_REPORTS_S = 5
# Keeps a replica that answers polls at once, as when it drains, from being called in a tight loop.
MIN_EMPTY_POLL_S = 0.02


class AsyncWorker:
    """Leases tasks, runs their handlers and reports the results. Made by `AsyncWeir.worker`."""

    def __init__(
        self,
        connection: Connection,
        served: Sequence[Workflow | Handler],
        queue: str | None,
        concurrency: int,
        worker_id: str | None,
        poll_wait: timedelta,
        on_stopped: Callable[["AsyncWorker"], None],
    ) -> None:
        if not isinstance(concurrency, int) or concurrency < 1:
            raise invalid(f"concurrency must be an integer of at least 1, not {concurrency!r}")
        queue, self._handlers = choose_handlers(served, queue)
        self._calls = WorkerCalls(connection, worker_id, queue, self._handlers)
        self.id = self._calls.worker_id
        self._poll_wait = poll_wait
        self._poll_wait_s = poll_wait.total_seconds()
        self._on_stopped = on_stopped
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(concurrency, "weir-handler")
        self._free_slots = concurrency
        # Those yet to be reported. Heartbeats go on after a revocation or a timeout, while the handler runs.
        self._held: set[Attempt] = set()
        self._reports: list[tuple[Attempt, TaskResult]] = []
        self._due: list[Attempt] = []
        self._open_calls: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._costs = Costs(self._send_costs, self._changed.set)
        self._stopping: asyncio.Task[None] | None = None
        self._stopped = asyncio.Event()
        self._poller = self._spawn(self._poll())

    async def stop(self, grace: timedelta = timedelta(seconds=20)) -> None:
        """Takes no more tasks, lets handlers finish within `grace`, then hands the rest back."""
        self._stopping = self._stopping or asyncio.create_task(self._drain(grace.total_seconds()))
        await asyncio.shield(self._stopping)

    async def wait(self) -> None:
        """Returns once the worker has stopped."""
        await self._stopped.wait()

    async def _drain(self, grace_s: float) -> None:
        """The open poll is left to end by itself: a cancellation could cross an answer, and lose tasks."""
        self._changed.set()
        if not await self._drained_within(grace_s):
            for attempt in list(self._held):
                self._abandon(attempt)
            await self._drained_within(self._poll_wait_s + LAST_REPORTS_S)
        if self._held:
            log.warning("worker %r stopped with %d tasks unreported", self.id, len(self._held))
        for attempt in list(self._held):
            self._forget(attempt)
        for call in self._open_calls:
            call.cancel()
        self._costs.retries = False
        self._threads.shutdown(wait=False)
        self._stopped.set()
        self._on_stopped(self)

    async def _drained_within(self, limit_s: float) -> bool:
        try:
            async with asyncio.timeout(limit_s):
                await asyncio.wait([self._poller])
                await self._until(lambda: not self._held and not self._costs.sending)
        except TimeoutError:
            return False
        return True

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def _spawn(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(call)
        self._open_calls.add(task)
        task.add_done_callback(self._open_calls.discard)
        return task

    async def _poll(self) -> None:
        """Slots are only filled by this poll, or by a report that frees as many, so none is overbooked."""
        failures = 0
        while True:
            await self._until(lambda: self._free_slots > 0 or self._stopping is not None)
            if self._stopping:
                return
            earliest_s = self._loop.time() + MIN_EMPTY_POLL_S
            tasks = await self._calls.poll(min(self._free_slots, MAX_BATCH_SIZE), self._poll_wait)
            failures = failures + 1 if tasks is None else 0
            if tasks:
                self._accept(tasks)
            else:
                await asyncio.sleep(pause_s(failures - 1) if failures else earliest_s - self._loop.time())

    def _accept(self, tasks: Sequence[LeasedTask]) -> None:
        for leased in tasks:
            attempt = Attempt(leased, self._cost_reported)
            self._free_slots -= 1
            self._held.add(attempt)
            self._plan_heartbeat(attempt, attempt.lease_s / 3)
            if self._stopping:
                self._settle(attempt, released())
            else:
                self._run(attempt, self._handlers[leased.handler])

    def _run(self, attempt: Attempt, handler: Handler) -> None:
        attempt.holds += 1
        running: asyncio.Future[TaskResult]
        if handler.is_async:
            running = attempt.coroutine = self._loop.create_task(attempt.run_async(handler))
        else:
            attempt.began = True
            running = self._loop.run_in_executor(self._threads, attempt.run_plain, handler)
        running.add_done_callback(partial(self._finish, attempt))
        if attempt.leased.HasField("timeout"):
            limit_s = attempt.leased.timeout.ToMilliseconds() / 1000
            attempt.timeout = self._loop.call_later(limit_s, attempt.abort)

    def _finish(self, attempt: Attempt, running: asyncio.Future[TaskResult]) -> None:
        if not attempt.settled:
            try:
                result = running.result()
                result.interrupted |= result.HasField("output_json") and attempt.task.stopped.is_set()
            except BaseException as error:
                result = failed(repr(error), interrupted=attempt.began and attempt.task.stopped.is_set())
            self._settle(attempt, result)
        self._drop_hold(attempt)

    def _abandon(self, attempt: Attempt) -> None:
        """Hands back the task of a handler that is still running."""
        if not attempt.settled:
            attempt.abort()
            self._settle(attempt, released(interrupted=attempt.began))

    def _settle(self, attempt: Attempt, result: TaskResult) -> None:
        attempt.settled = True
        attempt.holds += 1
        result.token = attempt.token
        if (cost_units := attempt.task.reported_cost_units) is not None:
            result.cost_units = cost_units
            attempt.note_cost_sent(cost_units)
        if not self._reports:
            self._loop.call_soon(self._send_reports)
        self._reports.append((attempt, result))

    def _send_reports(self) -> None:
        for batch in in_batches(self._reports, lambda report: report[1].ByteSize()):
            self._spawn(self._report(batch))
        self._reports = []

    async def _report(self, batch: list[tuple[Attempt, TaskResult]]) -> None:
        results = [result for _, result in batch]
        # A handler that ignores its stop keeps its slot. A huge result, always alone, leaves no room.
        has_room = results[0].ByteSize() <= MAX_BATCH_BYTES
        freed = sum(attempt.holds == 1 for attempt, _ in batch) if has_room else 0
        tasks = await self._calls.report(results, lambda: 0 if self._stopping else freed)
        for attempt, _ in batch:
            self._forget(attempt)
            self._drop_hold(attempt)
        self._accept(tasks)

    def _forget(self, attempt: Attempt) -> None:
        self._held.discard(attempt)
        for timer in (attempt.heartbeat, attempt.timeout):
            if timer:
                timer.cancel()
        self._changed.set()

    def _drop_hold(self, attempt: Attempt) -> None:
        attempt.holds -= 1
        if attempt.holds == 0:
            self._free_slots += 1
            self._changed.set()

    def _plan_heartbeat(self, attempt: Attempt, within_s: float) -> None:
        if attempt.heartbeat:
            attempt.heartbeat.cancel()
        # Rounded down to a grid, so that tasks that began at different times share calls.
        at_s = self._loop.time() + within_s
        attempt.heartbeat = self._loop.call_at(at_s - at_s % (within_s / 2), self._heartbeat_due, attempt)

    def _heartbeat_due(self, attempt: Attempt) -> None:
        self._plan_heartbeat(attempt, attempt.lease_s / 3)
        if not self._due:
            self._loop.call_soon(self._send_heartbeats)
        self._due.append(attempt)

    def _send_heartbeats(self) -> None:
        for batch in in_batches(self._due, lambda attempt: len(attempt.token)):
            self._spawn(self._heartbeat(batch))
        self._due = []

    async def _heartbeat(self, attempts: list[Attempt]) -> None:
        tokens = [attempt.token for attempt in attempts]
        stale = await self._calls.heartbeat(tokens, max(attempt.lease_s for attempt in attempts))
        for attempt in self._held.intersection(attempts):
            if stale is None:
                # At the usual pace, a second failure would already cost the lease.
                self._plan_heartbeat(attempt, attempt.lease_s / 10)
            elif attempt.token in stale:
                attempt.abort()

    def _cost_reported(self, attempt: Attempt) -> None:
        """Any thread may call it, even after the event loop has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._costs.add, attempt)

    async def _send_costs(self, attempts: list[Attempt]) -> bool:
        """Says whether they were taken. One may break a budget, so its handler asks whether to go on."""
        costs = [
            TaskCost(token=each.token, cost_units=each.task.reported_cost_units or 0) for each in attempts
        ]
        stale = await self._calls.send_costs(costs, [each.token for each in attempts if not each.settled])
        if stale is None:
            return False
        for attempt, cost in zip(attempts, costs, strict=True):
            attempt.note_cost_sent(cost.cost_units)
            if attempt.token in stale:
                attempt.abort()
        return True
