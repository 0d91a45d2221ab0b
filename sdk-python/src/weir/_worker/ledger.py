"""Takes the steps of one attempt to the service, and decides when its handler is suspended."""

import asyncio
from asyncio import CancelledError
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, Protocol

from weir._callers import Wake
from weir._errors import invalid
from weir._inbox import Inbox
from weir._transport.connection import Connection
from weir._worker.attempt import Attempt
from weir._worker.chunks import Chunks
from weir._worker.open_steps import OpenStep, OpenSteps
from weir._worker.outcome import released, unsendable
from weir.v1 import handler_step_pb2 as pb
from weir.v1.worker_service_pb2 import ListStepsRequest, ListStepsResponse, Suspension, TaskResult

# A handler that only waits is suspended after this long, and sooner in a worker that is short of slots.
IDLE_S = 1
CROWDED_IDLE_S = 0.02
# A write waits for those of other attempts as the end of a step that took this long would.
CHUNK_GATHER_S = 0.5
# An async handler is cancelled from the top. This lets that reach its tasks first, or they would be
# cancelled a second time in the middle of cleaning up.
CANCELLING_S = 0.1

Answer = pb.StoredStep | dict[str, pb.StoredStep] | BaseException | None


class Host(Protocol):
    """What a ledger needs of its worker."""

    inbox: Inbox
    connection: Connection

    @property
    def is_draining(self) -> bool: ...
    @property
    def is_crowded(self) -> bool: ...
    def call(
        self, attempt: Attempt, call: pb.StepCall, took_s: float, then: Callable[[pb.StepReply], None]
    ) -> None: ...
    def cost_reported(self, attempt: Attempt, total_units: int) -> None: ...
    def stale(self, tokens: Iterable[str]) -> None: ...
    def cut_off(self, attempt: Attempt) -> None: ...
    def ended(self, attempt: Attempt, result: TaskResult | None) -> None: ...


class Ledger:
    """Its methods run on the worker's loop. The handler's threads only read its attributes."""

    def __init__(self, attempt: Attempt, host: Host) -> None:
        self._attempt = attempt
        self._host = host
        self._loop = host.inbox.loop
        self._open = OpenSteps()
        self.chunks = Chunks(self._loop, self._send_chunks)
        self.last_reply: pb.StepReply | None = None
        self.phase: Literal["running", "ending", "ended"] = "running"
        """While it is ending, the attempt's result is settled, and waits for the steps that are running."""
        self.is_cut_off = False
        """The attempt has ended, though its handler had not."""
        self._has_handler_ended = False
        self._result: TaskResult | None = None
        # Takes the place of the result, as the stream would otherwise lack chunks and nobody know it.
        self._lost_chunks: TaskResult | None = None
        # Those who wait for leave to begin, or for a wait to end.
        self._asking: dict[OpenStep, Wake[Answer]] = {}
        self._has_waited = False
        self._idle_timer: asyncio.TimerHandle | None = None
        attempt.on_stop = self._stop

    @property
    def lets_any_begin(self) -> bool:
        """Nothing could hold back a step that reserves nothing, so its handler need not wait to hear so."""
        return self.phase == "running" and not (self._has_waited or self._is_paused or self._host.is_draining)

    @property
    def _is_paused(self) -> bool:
        return self.last_reply is not None and self.last_reply.paused

    def load(self, wake: Wake[Answer]) -> None:
        self._host.connection.spawn(self._load(wake))

    def open(self, step: OpenStep) -> None:
        self._open.add(step)
        self._changed()

    def close(self, step: OpenStep) -> None:
        step.is_left = True
        self._asking.pop(step, None)
        if step.phase != "storing":
            self._open.remove(step)
            self._changed()

    def began(self, step: OpenStep) -> None:
        step.phase = "running"

    def begin(self, step: OpenStep, start: pb.StepStart | None, wake: Wake[Answer]) -> None:
        self._asking[step] = wake
        if not self._may_begin(step):
            return
        if start or self._is_paused:
            self._ask(step, pb.StepCall(key=step.key, start=start or pb.StepStart()))
        else:
            self.began(step)
            self._answer(step, None)

    def wait(self, step: OpenStep, wait: pb.StepWait, wake: Wake[Answer]) -> None:
        self._asking[step] = wake
        if self._may_begin(step):
            self.chunks.flush(partial(self._ask, step, pb.StepCall(key=step.key, wait=wait)))

    def end(
        self, step: OpenStep, end: pb.StepEnd, total: int | None, took_s: float, wake: Wake[Answer]
    ) -> None:
        """`total` is what the attempt has cost with this step, if it has cost anything."""
        if self.phase == "ended":
            wake(CancelledError("the attempt has ended"))
            return
        attempt, step.phase = self._attempt, "storing"

        def send() -> None:
            # The end carries the cost, which spares a write of its own.
            attempt.sent_cost_units = attempt.cost_units = max(
                attempt.cost_units, -1 if total is None else total
            )
            end.attempt_cost_units = max(attempt.cost_units, 0)
            self._call(pb.StepCall(key=step.key, end=end), took_s, stored)

        def stored(reply: pb.StepReply) -> None:
            wake(
                _refusal(reply, step.key)
                or (reply.stored if reply.HasField("stored") else _as_sent(step, end))
            )
            step.phase = "running"
            if step.is_left:
                self.close(step)

        self.chunks.flush(send)

    def write(self, key: str, text: str, size: int) -> None:
        if self.phase != "ended":
            self.chunks.add(key, text, size)

    def finish(self, result: TaskResult | None) -> None:
        """The handler has ended."""
        self._has_handler_ended = True
        self._settle(result)

    def _settle(self, result: TaskResult | None) -> None:
        """Only the first result counts."""
        if self.phase == "running":
            self.phase, self._result = "ending", result
            self._changed()

    def _may_begin(self, step: OpenStep) -> bool:
        """A step that may not is left to wait until the attempt has ended."""
        if self.phase == "ended" or self._attempt.stopped.is_set():
            self._turn_away(step)
            return False
        # A worker that is stopping hands the task back between two steps, where nothing is lost.
        if step.outer is None and self._host.is_draining:
            self._settle(released())
        return self.phase == "running" or (self.phase == "ending" and step.outer is not None)

    def _ask(self, step: OpenStep, call: pb.StepCall) -> None:
        """Asks until the step may begin or has ended."""
        if step in self._asking and self.phase != "ended":
            self._call(call, 0, partial(self._answered, step, call))

    def _answered(self, step: OpenStep, call: pb.StepCall, reply: pb.StepReply) -> None:
        if self.phase == "ended" or reply.state == pb.STEP_STATE_STALE:
            return
        if step not in self._asking:
            # Its caller was cancelled meanwhile, so nobody will use what the service has reserved.
            if reply.state == pb.STEP_STATE_STARTED:
                unused = pb.StepEnd(attempt_cost_units=max(self._attempt.cost_units, 0))
                self._call(pb.StepCall(key=step.key, end=unused), 0, lambda _: None)
            return
        phase: Literal["waiting", "asking"] = "waiting" if reply.state == pb.STEP_STATE_WAITING else "asking"
        if phase != step.phase:
            step.phase, self._has_waited = phase, True
            self._changed()
        if reply.state in (pb.STEP_STATE_WAITING, pb.STEP_STATE_QUEUED):
            call.hold = True
            self._ask(step, call)
        elif reply.state != pb.STEP_STATE_STARTED:
            self._answer(step, _refusal(reply, step.key) or reply.stored)
        elif self._may_begin(step):
            self.began(step)
            self._answer(step, None)

    def _answer(self, step: OpenStep, answer: Answer) -> None:
        if wake := self._asking.pop(step, None):
            wake(answer)

    def _stop(self) -> None:
        self._turn_all_away()
        # Steps can outlive their handler, as when `gather` raises. Its cancellation no longer reaches them.
        if self._has_handler_ended:
            self._open.cancel_outermost()

    def _turn_away(self, step: OpenStep) -> None:
        self._answer(step, CancelledError("the handler is suspended, or its task is no longer wanted"))

    def _turn_all_away(self) -> None:
        for step in self._asking:
            self._loop.call_later(
                CANCELLING_S if self._attempt.handler.is_async else 0, self._turn_away, step
            )

    def _call(self, call: pb.StepCall, took_s: float, then: Callable[[pb.StepReply], None]) -> None:
        def note(reply: pb.StepReply) -> None:
            if reply.state == pb.STEP_STATE_STALE:
                self._host.stale([self._attempt.token])
            elif reply.state != pb.STEP_STATE_REFUSED:
                self.last_reply = reply
            then(reply)

        self._host.call(self._attempt, call, took_s, note)

    def _send_chunks(self, write: pb.StreamWrite, then: Callable[[], None]) -> None:
        def note(reply: pb.StepReply) -> None:
            if reply.refusal and self._lost_chunks is None:
                self._lost_chunks = unsendable(f"a write to the stream was refused: {reply.refusal}")
            then()

        self._call(pb.StepCall(write=write), CHUNK_GATHER_S, note)

    def _changed(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None
        if self.phase == "running" and self._has_waited:
            idle_s = CROWDED_IDLE_S if self._host.is_crowded else IDLE_S
            self._idle_timer = self._loop.call_later(idle_s, self._host.inbox.post, self._suspend_if_idle)
        elif self.phase == "ending" and self._open.is_quiet:
            self.phase, self.is_cut_off = "ended", not self._has_handler_ended
            if self.is_cut_off:
                self._host.cut_off(self._attempt)
            self._turn_all_away()
            self.chunks.flush(self._report)

    def _suspend_if_idle(self) -> None:
        if (keys := self._open.keys_if_all_wait()) and not self._attempt.stopped.is_set():
            self._settle(TaskResult(suspend=Suspension(keys=keys)))

    def _report(self) -> None:
        self._host.ended(self._attempt, self._lost_chunks or self._result)

    async def _load(self, wake: Wake[Answer]) -> None:
        request = ListStepsRequest(token=self._attempt.token)
        steps: dict[str, pb.StoredStep] = {}
        try:
            while not self._attempt.stopped.is_set():
                page = await self._host.connection.call(request, ListStepsResponse)
                steps.update((step.key, step) for step in page.steps)
                if page.stale:
                    self._host.stale([request.token])
                if not page.more:
                    break
                request.after_key = page.steps[-1].key
        except Exception as error:
            wake(error)
        else:
            wake(steps)


def _refusal(reply: pb.StepReply, key: str) -> BaseException | None:
    if reply.state == pb.STEP_STATE_REFUSED:
        return invalid(f'the step "{key}" was refused: {reply.refusal}')
    return CancelledError("the task is no longer wanted") if reply.state == pb.STEP_STATE_STALE else None


def _as_sent(step: OpenStep, end: pb.StepEnd) -> pb.StoredStep:
    if end.HasField("error"):
        return pb.StoredStep(key=step.key, error=end.error)
    return pb.StoredStep(key=step.key, output_json=end.output_json)
