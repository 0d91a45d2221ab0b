"""A handler's way to its worker. Any of the handler's threads may use it."""

import threading
from asyncio import CancelledError
from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from weir._callers import Caller, Wake
from weir._durable.scope import Scope, current_scope
from weir._errors import invalid
from weir._json import dump_json
from weir._messages import check_cost
from weir._worker.attempt import Attempt
from weir._worker.ledger import Answer, Host, Ledger
from weir._worker.open_steps import OpenStep
from weir.v1.handler_step_pb2 import StepEnd, StepStart, StoredStep
from weir.v1.worker_service_pb2 import TaskResult

MAX_CHUNK_BYTES = 256 * 1024
# As much as a whole stream may take.
MAX_UNSENT_BYTES = 64 * 1024 * 1024
# A cost waits this long for its step's end.
# Sent ahead, it could fail the run before the result that it paid for is stored.
WITHHOLD_COST_S = 0.1


class Link:
    def __init__(self, attempt: Attempt, host: Host) -> None:
        self.attempt = attempt
        self.host = host
        self.post = host.inbox.post
        self.cost_units: int | None = None
        """What the attempt has cost so far, without the reservations that its steps still hold."""
        self._ledger: Ledger | None = None
        self._written_bytes = 0
        self._has_finished = False
        # Totals are posted under it, so that they reach the worker in order.
        self._lock = threading.RLock()

    @property
    def ledger(self) -> Ledger:
        """Made on demand, so that a handler without steps pays nothing for it."""
        if self._ledger is None:
            with self._lock:
                self._ledger = self._ledger or Ledger(self.attempt, self.host)
                if self._has_finished:
                    self._ledger.phase = "ended"
        return self._ledger

    @property
    def scope(self) -> Scope | None:
        """The step that the caller is inside."""
        scope = current_scope(self)
        return None if scope is None or scope.has_ended else scope

    @property
    def cost_units_left(self) -> float:
        source = (self._ledger and self._ledger.last_reply) or self.attempt.leased
        return source.cost_units_left if source.HasField("cost_units_left") else inf

    @property
    def is_cut_off(self) -> bool:
        """The handler was suspended or handed over. Whatever it does as it unwinds must have no effect."""
        return self._ledger is not None and self._ledger.is_cut_off

    def check_not_cut_off(self) -> None:
        if self.is_cut_off:
            raise CancelledError("the handler is suspended, and will be replayed")

    def check_wanted(self) -> None:
        self.check_not_cut_off()
        if self.attempt.stopped.is_set():
            raise CancelledError("the task is no longer wanted")

    async def ask(self, caller: Caller, method: Callable[..., None], *arguments: object) -> Any:
        """Calls a method of the ledger, and waits for its answer."""
        return _unwrap(await caller.answer(partial(self.post, method, *arguments)))

    async def begin(self, caller: Caller, step: OpenStep, start: StepStart | None) -> StoredStep | None:
        """Returns once the step's function may be called, or else with how the service has ended it."""
        ledger = self.ledger
        if start is None and ledger.lets_any_begin and not self._has_finished:
            self.post(ledger.began, step)
            return None
        stored: StoredStep | None = await self.ask(caller, ledger.begin, step, start)
        return stored

    async def end(self, caller: Caller, scope: Scope, end: StepEnd, began_s: float) -> StoredStep:
        stored: StoredStep = _unwrap(await caller.answer(partial(self.post_end, scope, end, began_s)))
        return stored

    def post_end(self, scope: Scope, end: StepEnd, began_s: float, wake: Wake[Answer]) -> None:
        with self._lock:
            scope.has_ended = True
            end.cost_units = scope.cost_units
            if scope.reserved or scope.reported is not None:
                self._add_cost(min(scope.cost_units, scope.reserved) + scope.withheld)
            scope.withheld = 0
            self.post(self.ledger.end, scope.step, end, self.cost_units, monotonic() - began_s, wake)

    def report_cost(self, units: int, scope: Scope | None = None) -> None:
        check_cost(units)
        if self.is_cut_off:
            return
        scope = scope or self.scope
        with self._lock:
            if scope is None or scope.has_ended:
                self._send_cost(units)
            elif news := scope.report(units):
                if not scope.withheld:
                    self.post(self._withhold, scope)
                scope.withheld += news

    def _withhold(self, scope: Scope) -> None:
        self.host.inbox.loop.call_later(WITHHOLD_COST_S, self._send_withheld, scope)

    def _send_withheld(self, scope: Scope) -> None:
        with self._lock:
            if scope.withheld:
                self._send_cost(scope.withheld)
            scope.withheld = 0

    def _send_cost(self, units: int) -> None:
        self.post(self.host.cost_reported, self.attempt, self._add_cost(units))

    def write(self, chunk: object, scope: Scope | None = None) -> None:
        if self.is_cut_off:
            return
        text = dump_json(chunk, "chunk")
        if (size := len(text.encode())) > MAX_CHUNK_BYTES:
            raise invalid(f"a chunk takes {size} bytes, and may take {MAX_CHUNK_BYTES} at most")
        scope = scope or current_scope(self)
        with self._lock:
            # What a step writes after its end could not be retracted with it.
            if scope and scope.has_ended:
                raise invalid("a step cannot write to the stream once it has returned")
            if self._written_bytes - self.ledger.chunks.sent_bytes > MAX_UNSENT_BYTES:
                raise invalid(f"a stream may take {MAX_UNSENT_BYTES} bytes at most")
            self._written_bytes += size
            self.post(self.ledger.write, scope.step.key if scope else "", text, size)

    def finish(self, result: TaskResult | None) -> None:
        """Says how the handler ended. Without a result, the lease is left to run out."""
        with self._lock:
            self._has_finished = True
            if self._ledger:
                self.post(self._ledger.finish, result)
            else:
                self.post(self.host.ended, self.attempt, result)

    def _add_cost(self, units: int) -> int:
        self.cost_units = check_cost((self.cost_units or 0) + units)
        return self.cost_units


def _unwrap(answer: Answer) -> Any:
    try:
        if isinstance(answer, BaseException):
            raise answer
        return answer
    finally:
        # The traceback holds this frame. A cycle would keep the handler's variables until a collection.
        del answer
