import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing
from time import monotonic
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.message import Message
from grpc import StatusCode, aio

from weir._errors import WeirError, invalid, is_transient
from weir._fork import reset_after_fork
from weir._messages import MAX_REQUEST_BYTES
from weir._transport.call_errors import from_grpc
from weir._transport.channel import Channel
from weir._transport.methods import method_for
from weir._transport.options import Headers, Settings
from weir._transport.retries import Retries
from weir._transport.upload import upload

T = TypeVar("T")

# How long an address that has failed a call is passed over, while others are fine.
AVOID_S = 5
LAST_BATCHES_S = 0.05


class Connection:
    """Calls, spread over the service's addresses. It belongs to the event loop of its first call."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closed = False
        self._turn = 0
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._channels: list[Channel] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def channels(self) -> list[Channel]:
        self.check_open()
        self._channels = self._channels or [Channel(each, self.settings) for each in self.settings.addresses]
        return self._channels

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs work that ends by itself once the connection closes. The loop holds its tasks only weakly."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def unary(
        self,
        request: Message,
        answer: type[T],
        timeout_s: float | None = None,
        headers: Headers | None = None,
    ) -> T:
        """One attempt."""
        timeout_s = timeout_s or self.settings.attempt_timeout_s
        return cast(T, await self.outcome(*self._start("unary_unary", request, timeout_s, headers)))

    async def stream(
        self,
        request: Message,
        answer: type[T],
        timeout_s: float | None = None,
        headers: Headers | None = None,
    ) -> AsyncGenerator[T, None]:
        """One attempt, which silence fails unless it has a timeout. Closing the generator resets the call."""
        channel, call = self._start("unary_stream", request, timeout_s, headers)
        silence_s = None if timeout_s else self.settings.watch_silence_s
        try:
            while True:
                async with asyncio.timeout(silence_s):
                    message = await self.outcome(channel, call.read())
                if message is aio.EOF:
                    return
                yield message
        except TimeoutError:
            raise WeirError(StatusCode.UNAVAILABLE, f"{channel.address}: silent for {silence_s} s") from None
        finally:
            call.cancel()

    async def stream_once_begun(
        self, request: Message, answer: type[T], timeout_s: float | None = None, *, retry: bool = True
    ) -> AsyncGenerator[T, None]:
        """A stream that is retried until its first message."""
        retries = Retries(self.settings)
        while True:
            try:
                async with aclosing(self.stream(request, answer, timeout_s)) as messages:
                    async for message in messages:
                        retry = False
                        yield message
                return
            except WeirError as error:
                if not retry:
                    raise
                await retries.after(error)

    async def upload(self, first: Message, rest: AsyncIterator[Message], answer: type[T]) -> T:
        """One attempt, sent as fast as the service takes it. Whatever `rest` raises resets the call."""
        channel = self._next_channel()
        call = channel.start(method_for(type(first), "stream_unary"), None, self.settings.headers(), None)
        try:
            return cast(T, await self.outcome(channel, upload(call, first, rest)))
        finally:
            call.cancel()

    async def call(self, request: Message, answer: type[T]) -> T:
        """A unary call that is safe to repeat, with its retries."""
        return await self.retrying(lambda: self.unary(request, answer))

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        retries = None
        while True:
            try:
                return await attempt()
            except WeirError as error:
                retries = retries or Retries(self.settings)
                await retries.after(error)

    async def follow(
        self, request: Message, answer: type[T], is_last: Callable[[T], bool] = lambda _: False
    ) -> AsyncGenerator[T, None]:
        """Opens streams until the last message has come. Keep the position in `request` up to date."""
        retries = last = None
        while True:
            try:
                async with aclosing(self.stream(request, answer)) as messages:
                    async for message in messages:
                        retries = None
                        # The last message waits until the service has closed the stream. To leave
                        # before that would reset it, and a burst of resets ends the connection.
                        if is_last(message):
                            last = message
                        else:
                            yield message
                raise WeirError(StatusCode.UNAVAILABLE, "the stream closed early")
            except WeirError as error:
                if last is not None:
                    break
                retries = retries or Retries(self.settings)
                await retries.after(error)
        yield last

    async def outcome(self, channel: Channel, pending: Awaitable[Any]) -> Any:
        """Awaits something of a call, and raises the SDK's errors in place of gRPC's."""
        try:
            return await pending
        except asyncio.CancelledError:
            # gRPC raises this for a closed channel too, though nobody has cancelled the caller.
            if not cast(asyncio.Task[Any], asyncio.current_task()).cancelling():
                self.check_open()
            raise
        except grpc.RpcError as cause:
            self.check_open()
            error = from_grpc(cause)
            if not is_transient(error):
                raise error from None
            channel.avoid_until_s = monotonic() + AVOID_S
            raise WeirError(error.code, f"{channel.address}: {error}") from None

    def check_open(self) -> None:
        if self.closed:
            raise WeirError(StatusCode.CANCELLED, "the client was closed")

    async def close(self) -> None:
        # A batch whose answers are all in is about to end by itself, and should not be reset.
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=LAST_BATCHES_S)
        self.closed = True
        for channel in self._channels:
            await channel.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(
        self, kind: str, request: Message, timeout_s: float | None, headers: Headers | None
    ) -> tuple[Channel, Any]:
        method = method_for(type(request), kind)
        # gRPC would refuse it with a code that invites retries.
        if (size := request.ByteSize()) > MAX_REQUEST_BYTES:
            raise invalid(
                f"the request takes {size} bytes, and the service reads {MAX_REQUEST_BYTES} at most"
            )
        channel = self._next_channel()
        headers = self.settings.headers() if headers is None else headers
        return channel, channel.start(method, request, headers, timeout_s)

    def _next_channel(self) -> Channel:
        now_s = monotonic()
        usable = [each for each in self.channels if each.avoid_until_s <= now_s] or self.channels
        self._turn += 1
        return usable[self._turn % len(usable)]
