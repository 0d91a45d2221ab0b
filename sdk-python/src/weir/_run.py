import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any, Literal, get_args

from google.protobuf.duration_pb2 import Duration
from typing_extensions import TypeVar

from weir._artifacts import AsyncArtifacts
from weir._batcher import Batcher
from weir._errors import RunCancelledError, RunFailedError, invalid
from weir._json import Data, State, dump_json, parse_json
from weir._messages import duration, given_or_random, seconds
from weir.v1 import workflow_service_pb2 as pb
from weir.v1.event_pb2 import RunEvent
from weir.v1.output_pb2 import ReadStreamRequest, ReadStreamResponse
from weir.v1.run_pb2 import RUN_STATUS_CANCELLED, RUN_STATUS_COMPLETED, RUN_STATUS_FAILED, Run
from weir.v1.workflow_pb2 import Budget, GateAnswer

Result = TypeVar("Result", default=State)
Right = Literal["stream", "status", "signal", "answer", "state"]

# Shorter than the idle timeouts of common proxies.
HOLD = Duration(seconds=25)
# Keeps a replica that answers held calls at once, as when it drains, from being called in a tight loop.
MIN_HOLD_S = 0.05


@dataclass(frozen=True)
class RunUpdate:
    """A status, with the events that led to it since the previous update."""

    run: Run
    events: list[RunEvent]


@dataclass(frozen=True)
class StreamItem:
    """A chunk of a run's stream, or the news that the chunks of a part no longer count."""

    position: str
    """Give it as `after_position` to go on from here."""
    part: int
    """Chunks that are retracted together share this number."""
    retracted: bool
    chunk: Any
    """None in a retraction."""


def has_ended(run: Run) -> bool:
    return run.status in (RUN_STATUS_COMPLETED, RUN_STATUS_FAILED, RUN_STATUS_CANCELLED)


def result_of(run: Run, result_type: type[Result] | None) -> Result:
    if run.status != RUN_STATUS_COMPLETED:
        raise RunFailedError(run) if run.status == RUN_STATUS_FAILED else RunCancelledError(run)
    return parse_json(run.state_json, result_type, "result")


class AsyncRunHandle:
    """Names a run. Of its status, it keeps only the visit of a gate that the program has last seen."""

    def __init__(self, batcher: Batcher, **selector: Any) -> None:
        self._batcher = batcher
        self._connection = batcher.connection
        self._run = selector
        self._seen_gate = (("", ""), "")

    async def result(
        self, timeout: timedelta | None = None, *, result_type: type[Result] | None = None
    ) -> Result:
        """Waits for the final state. Raises `RunFailedError`, `RunCancelledError` or `TimeoutError`."""
        request = pb.GetRunRequest(wait=HOLD, **self._run)
        async with asyncio.timeout(None if timeout is None else seconds(timeout)):
            while True:
                earliest_s = monotonic() + MIN_HOLD_S
                run = (await self._batcher.call(request, pb.GetRunResponse)).run
                if has_ended(run):
                    return result_of(run, result_type)
                await asyncio.sleep(earliest_s - monotonic())

    async def status(self) -> Run:
        return self._show((await self._batcher.call(pb.GetRunRequest(**self._run), pb.GetRunResponse)).run)

    async def signal(
        self, name: str, data: Data | None = None, *, signal_id: str | None = None
    ) -> pb.SignalResponse:
        """Delivers a signal, now or when the run reaches a wait for it."""
        once = given_or_random("signal_id", signal_id)
        request = pb.SignalRequest(name=name, data_json=data_json(data), signal_id=once, **self._run)
        response = await self._batcher.call(request, pb.SignalResponse)
        # Only an earlier attempt of this very call can have used a generated id.
        response.duplicate &= signal_id is not None
        return response

    async def answer_gate(
        self,
        answer: Literal["approve", "reject", "input"],
        data: Data | None = None,
        *,
        step: str = "",
        visit_id: str = "",
        answer_id: str | None = None,
    ) -> pb.AnswerGateResponse:
        """Answers the visit that `visit_id` names, by default the one that `status` or `watch` last gave."""
        seen_names, seen_visit_id = self._seen_gate
        request = pb.AnswerGateRequest(
            answer=GateAnswer.Value(f"GATE_ANSWER_{answer.upper()}"),
            data_json=data_json(data),
            step=step,
            visit_id=visit_id or (seen_visit_id if step in ("", *seen_names) else ""),
            answer_id=given_or_random("answer_id", answer_id),
            **self._run,
        )
        response = await self._connection.call(request, pb.AnswerGateResponse)
        response.duplicate &= answer_id is not None
        return response

    async def cancel(self, reason: str = "", *, cascade: bool = False) -> Run:
        request = pb.CancelRunRequest(reason=reason, cascade=cascade, **self._run)
        return (await self._connection.call(request, pb.CancelRunResponse)).run

    async def retry(self, *, retry_id: str | None = None) -> Run:
        """Resumes a failed run from the step that failed."""
        request = pb.RetryRunRequest(retry_id=given_or_random("retry_id", retry_id), **self._run)
        return (await self._connection.call(request, pb.RetryRunResponse)).run

    async def set_budget(self, budget: Budget) -> Run:
        """Replaces these limits, and keeps the others."""
        request = pb.SetBudgetRequest(budget=budget, **self._run)
        return (await self._connection.call(request, pb.SetBudgetResponse)).run

    async def pause(self) -> Run:
        request = pb.PauseRunRequest(**self._run)
        return (await self._connection.call(request, pb.PauseRunResponse)).run

    async def resume(self) -> Run:
        request = pb.ResumeRunRequest(**self._run)
        return (await self._connection.call(request, pb.ResumeRunResponse)).run

    async def history(
        self, *, after_sequence: int = 0, page_size: int = 1000
    ) -> AsyncGenerator[RunEvent, None]:
        """Yields the events so far, without waiting for more."""
        request = pb.ListEventsRequest(after_sequence=after_sequence, page_size=page_size, **self._run)
        while True:
            page = await self._connection.call(request, pb.ListEventsResponse)
            for event in page.events:
                request.after_sequence = event.sequence
                yield event
            if not page.more:
                return

    async def export(self) -> str:
        """One JSON document with the run's definition, status, state and events."""
        request = pb.ExportRunRequest(**self._run)

        async def attempt() -> str:
            pieces = self._connection.stream(request, pb.ExportRunResponse)
            return "".join([piece.json_piece async for piece in pieces])

        return await self._connection.retrying(attempt)

    async def watch(self, *, after_sequence: int = 0) -> AsyncGenerator[RunUpdate, None]:
        """Yields the status whenever it has changed, until the run has ended."""
        events: list[RunEvent] = []
        seen = -1
        async with aclosing(self._follow(after_sequence)) as responses:
            async for response in responses:
                events.extend(response.events)
                # Every new stream opens with the status, changed or not.
                if response.HasField("run") and (response.run.sequence > seen or has_ended(response.run)):
                    seen = response.run.sequence
                    yield RunUpdate(self._show(response.run), events)
                    events = []

    async def events(self, *, after_sequence: int = 0) -> AsyncGenerator[RunEvent, None]:
        """Yields each event once and in order, until the run has ended."""
        async with aclosing(self._follow(after_sequence)) as responses:
            async for response in responses:
                for event in response.events:
                    yield event

    async def stream(self, *, after_position: str = "") -> AsyncGenerator[StreamItem, None]:
        """Yields what the run's handlers write to its stream, each item once, until the run has ended."""
        request = ReadStreamRequest(after_position=after_position, **self._run)
        responses = self._connection.follow(request, ReadStreamResponse, lambda each: bool(each.end_status))
        async with aclosing(responses):
            async for response in responses:
                for item in response.items:
                    request.after_position = item.position
                    chunk = None if item.retracted else parse_json(item.chunk_json)
                    yield StreamItem(item.position, item.part, item.retracted, chunk)

    @property
    def artifacts(self) -> AsyncArtifacts:
        return AsyncArtifacts(self._connection, self._run)

    async def create_token(
        self, rights: Iterable[Right], *, lifetime: timedelta | None = None
    ) -> pb.CreateRunTokenResponse:
        """Makes a short-lived token with which a browser can do this much with this run, and nothing else."""
        request = pb.CreateRunTokenRequest(lifetime=duration(lifetime), **self._run)
        for right in [rights] if isinstance(rights, str) else rights:
            if right not in get_args(Right):
                raise invalid(f"{right!r} is not a right; there are {', '.join(get_args(Right))}")
            request.rights.append(pb.RunRight.Value(f"RUN_RIGHT_{right.upper()}"))
        return await self._connection.call(request, pb.CreateRunTokenResponse)

    def _show(self, run: Run) -> Run:
        """Only for the calls that a program makes in order to look.

        The status in the reply to an answer, a signal or a retry may be at the next visit already, and mostly
        goes unread: an answer that is sent twice would pass it.
        """
        self._seen_gate = ((run.current_step, run.wait.name), run.wait.visit_id)
        return run

    async def _follow(self, after_sequence: int) -> AsyncGenerator[pb.WatchRunResponse, None]:
        """Opens as many streams as it takes the run to end."""
        request = pb.WatchRunRequest(after_sequence=after_sequence, **self._run)
        responses = self._connection.follow(request, pb.WatchRunResponse, lambda each: has_ended(each.run))
        async with aclosing(responses):
            async for response in responses:
                if response.events:
                    request.after_sequence = response.events[-1].sequence
                yield response


class AsyncDispatchedRun(AsyncRunHandle):
    def __init__(self, batcher: Batcher, response: pb.DispatchResponse) -> None:
        super().__init__(batcher, run_id=response.run.id)
        self.id = response.run.id
        self.created = response.created
        """False when the idempotency key was already in use."""
        self.mismatch = response.mismatch
        """The key's run was dispatched with another workflow name or input."""
        self.duplicate_signal = response.duplicate_signal


def data_json(data: Data | None, what: str = "data", as_type: type[Any] | None = None) -> str:
    return dump_json({} if data is None else data, what, as_type)
