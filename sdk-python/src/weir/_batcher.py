import asyncio
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from grpc import StatusCode

from weir._errors import BudgetExceededError, WeirError
from weir._fork import reset_after_fork
from weir._messages import in_batches
from weir._transport.connection import Connection
from weir._transport.options import Headers
from weir.v1 import workflow_service_pb2 as pb

T = TypeVar("T")
Request = pb.DispatchRequest | pb.SignalRequest | pb.GetRunRequest

_FIELDS = {pb.DispatchRequest: "dispatch", pb.SignalRequest: "signal", pb.GetRunRequest: "get_run"}
_CODES = {code.value[0]: code for code in StatusCode}


@dataclass(slots=True)
class _Call:
    request: Request
    answer: asyncio.Future[Any]
    sent: "tuple[asyncio.Task[None], list[_Call]] | None" = None


class Batcher:
    """Sends the calls of one turn of the event loop as one request, if they have the same headers."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._queued: dict[Headers, list[_Call]] = {}

    async def call(self, request: Request, answer: type[T], traceparent: str | None = None) -> T:
        """Makes the call, and repeats it while it fails for a passing reason."""
        return cast(T, await self.connection.retrying(lambda: self._attempt(request, traceparent)))

    async def _attempt(self, request: Request, traceparent: str | None) -> Any:
        headers = self.connection.settings.headers(traceparent)
        loop = asyncio.get_running_loop()
        if not self._queued:
            loop.call_soon(self._flush)
        call = _Call(request, loop.create_future())
        self._queued.setdefault(headers, []).append(call)
        try:
            return await call.answer
        except asyncio.CancelledError:
            # The request lives until nobody waits for it.
            if call.sent and all(other.answer.done() for other in call.sent[1]):
                call.sent[0].cancel()
            raise

    def _flush(self) -> None:
        queued, self._queued = self._queued, {}
        for headers, calls in queued.items():
            wanted = [call for call in calls if not call.answer.done()]
            for batch in in_batches(wanted, lambda call: call.request.ByteSize()):
                sent = (self.connection.spawn(self._send(batch, headers)), batch)
                for call in batch:
                    call.sent = sent

    async def _send(self, calls: list[_Call], headers: Headers) -> None:
        held_s = max(call.request.wait.seconds for call in calls)
        timeout_s = self.connection.settings.attempt_timeout_s + held_s
        failure: Exception = WeirError(StatusCode.UNAVAILABLE, "the batch ended without an answer")
        try:
            if len(calls) > 1:
                await self._send_together(calls, timeout_s, headers)
            else:
                _settle(calls[0], await self.connection.unary(calls[0].request, object, timeout_s, headers))
        except Exception as error:
            failure = error
        for call in calls:
            _settle(call, failure)
            call.sent = None

    async def _send_together(self, calls: list[_Call], timeout_s: float, headers: Headers) -> None:
        request = pb.BatchRequest()
        for call in calls:
            getattr(request.calls.add(), _FIELDS[type(call.request)]).CopyFrom(call.request)
        responses = self.connection.stream(request, pb.BatchResponse, timeout_s, headers)
        async with aclosing(responses):
            async for response in responses:
                for answer in response.answers:
                    value = getattr(answer, answer.WhichOneof("answer") or "error")
                    _settle(calls[answer.index], _error(value) if isinstance(value, pb.CallError) else value)


def _error(error: pb.CallError) -> WeirError:
    if error.HasField("budget"):
        return BudgetExceededError(error.message, error.budget)
    return WeirError(_CODES.get(error.code, StatusCode.UNKNOWN), error.message)


def _settle(call: _Call, outcome: object) -> None:
    if call.answer.done():
        return
    if isinstance(outcome, Exception):
        call.answer.set_exception(outcome)
    else:
        call.answer.set_result(outcome)
