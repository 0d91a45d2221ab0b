import asyncio
import os
import random
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from grpc import StatusCode, aio

from weir._errors import BudgetExceededError, WeirError, invalid, is_transient
from weir._messages import MAX_REQUEST_BYTES
from weir._options import CHANNEL_OPTIONS, ClientOptions, Tls, check_keys, header, parse_addresses
from weir.v1.run_pb2 import BudgetExceeded
from weir.v1.worker_service_pb2_grpc import WorkerServiceStub
from weir.v1.workflow_service_pb2_grpc import WorkflowServiceStub

T = TypeVar("T")

# How long an address that has failed a call is passed over, while others are fine.
AVOID_S = 5


def pause_s(failures: int) -> float:
    """Doubles with each failure. The jitter keeps clients that failed together from returning together."""
    return min(0.05 * 2.0 ** min(failures, 10), 2) * random.uniform(0.5, 1)


class Backoff:
    """Paces the attempts of one call, from its first failure until `retry_for_s` later."""

    def __init__(self, retry_for_s: float) -> None:
        self._failures = 0
        self._give_up_at_s = monotonic() + retry_for_s

    async def after(self, error: WeirError) -> None:
        left_s = self._give_up_at_s - monotonic()
        if left_s <= 0 or not is_transient(error):
            raise error
        await asyncio.sleep(min(pause_s(self._failures), left_s))
        self._failures += 1


class _Endpoint:
    def __init__(self, address: str, options: ClientOptions) -> None:
        self.address = address
        self.avoid_until_s = 0.0
        settings = list({**CHANNEL_OPTIONS, **options.get("channel_options", {})}.items())
        if tls := options.get("tls"):
            pem = Tls() if tls is True else tls
            credentials = grpc.ssl_channel_credentials(pem.ca, pem.key, pem.cert)
            self.channel = aio.secure_channel(address, credentials, settings)
        else:
            self.channel = aio.insecure_channel(address, settings)
        self.methods = vars(WorkflowServiceStub(self.channel)) | vars(WorkerServiceStub(self.channel))


class Connection:
    """Calls, spread over the service's addresses. It belongs to the event loop of its first call."""

    def __init__(self, address: str | Sequence[str] | None, options: ClientOptions) -> None:
        check_keys(options, ClientOptions.__annotations__)
        self.retry_for_s = options.get("retry_for", timedelta(minutes=2)).total_seconds()
        self.attempt_timeout_s = options.get("attempt_timeout", timedelta(seconds=15)).total_seconds()
        self.watch_silence_s = options.get("watch_silence", timedelta(seconds=35)).total_seconds()
        self._addresses = parse_addresses(address)
        self._options = options
        self._headers = [header(*each) for each in options.get("metadata", {}).items()]
        self._token = options.get("token") or os.environ.get("WEIR_TOKEN", "").strip()
        if namespace := options.get("namespace") or os.environ.get("WEIR_NAMESPACE"):
            self._headers.append(header("weir-namespace", namespace))
        self._endpoints: list[_Endpoint] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = 0
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The event loop keeps only a weak reference to a task."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def unary(self, method: str, request: Message, answer: type[T], timeout_s: float) -> T:
        """One attempt."""
        endpoint, call = self._start(method, request, timeout_s)
        return cast(T, await self._outcome(endpoint, call))

    async def stream(
        self,
        method: str,
        request: Message,
        answer: type[T],
        *,
        timeout_s: float | None = None,
        silence_s: float | None = None,
    ) -> AsyncGenerator[T, None]:
        """One attempt. Closing the generator cancels the call."""
        endpoint, call = self._start(method, request, timeout_s)
        try:
            while True:
                async with asyncio.timeout(silence_s):
                    message = await self._outcome(endpoint, call.read())
                if message is aio.EOF:
                    return
                yield message
        except TimeoutError:
            raise WeirError(StatusCode.UNAVAILABLE, f"{endpoint.address}: silent for {silence_s} s") from None
        finally:
            call.cancel()

    async def call(self, method: str, request: Message, answer: type[T]) -> T:
        """A unary call that is safe to repeat, with its retries."""
        return await self.retrying(lambda: self.unary(method, request, answer, self.attempt_timeout_s))

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        backoff = None
        while True:
            try:
                return await attempt()
            except WeirError as error:
                backoff = backoff or Backoff(self.retry_for_s)
                await backoff.after(error)

    def check_open(self) -> None:
        if self._closed:
            raise WeirError(StatusCode.CANCELLED, "the client was closed")

    async def close(self) -> None:
        self._closed = True
        for endpoint in self._endpoints:
            await endpoint.channel.close(None)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, method: str, request: Message, timeout_s: float | None) -> tuple[_Endpoint, Any]:
        self.check_open()
        # gRPC would refuse it with a code that invites retries.
        if (size := request.ByteSize()) > MAX_REQUEST_BYTES:
            raise invalid(
                f"the request takes {size} bytes, and the service reads {MAX_REQUEST_BYTES} at most"
            )
        headers = self._headers
        if token := self._token:
            headers = [*headers, header("authorization", f"Bearer {token() if callable(token) else token}")]
        endpoint = self._pick()
        return endpoint, endpoint.methods[method](request, timeout=timeout_s, metadata=tuple(headers))

    def _pick(self) -> _Endpoint:
        self._endpoints = self._endpoints or [_Endpoint(each, self._options) for each in self._addresses]
        now_s = monotonic()
        usable = [each for each in self._endpoints if each.avoid_until_s <= now_s] or self._endpoints
        self._turn += 1
        return usable[self._turn % len(usable)]

    async def _outcome(self, endpoint: _Endpoint, pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except asyncio.CancelledError:
            # gRPC raises this for a closed channel too, though nobody has cancelled the caller.
            if not cast(asyncio.Task[Any], asyncio.current_task()).cancelling():
                self.check_open()
            raise
        except aio.AioRpcError as cause:
            self.check_open()
            error = _from_grpc(cause)
            if not is_transient(error):
                raise error from None
            endpoint.avoid_until_s = monotonic() + AVOID_S
            raise WeirError(error.code, f"{endpoint.address}: {error}") from None


def _from_grpc(error: aio.AioRpcError) -> WeirError:
    code, message = error.code(), error.details() or ""
    # This is how gRPC reports a stream that was reset under it, as by a dying replica or a proxy.
    if code is StatusCode.CANCELLED or (code is StatusCode.INTERNAL and "RST_STREAM" in message):
        return WeirError(StatusCode.UNAVAILABLE, message)
    rich_status = (error.trailing_metadata() or aio.Metadata()).get("grpc-status-details-bin")
    budget = BudgetExceeded()
    # Garbled details must not hide the code and the message.
    with suppress(DecodeError):
        details = Status.FromString(rich_status).details if isinstance(rich_status, bytes) else []
        if any(detail.Unpack(budget) for detail in details):
            return BudgetExceededError(message, budget)
    return WeirError(code, message)
