"""Gives calls of gRPC's blocking API the methods of its asyncio calls."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from google.protobuf.message import Message
from grpc import aio

from weir._threads import THREADS


def _settle(future: asyncio.Future[Any], outcome: Callable[[], object]) -> None:
    """Runs on another thread than the future's loop, which may have closed by now."""
    try:
        settle, value = future.set_result, outcome()
    except Exception as error:
        settle, value = future.set_exception, error
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(lambda: future.done() or settle(value))


class BlockingCall:
    def __init__(self, stub: Any, kind: str, request: Message | None, **options: object) -> None:
        self._requests: SimpleQueue[Message | None] = SimpleQueue()
        start = stub.future if kind.endswith("unary") else stub
        self._call = start(iter(self._requests.get, None) if request is None else request, **options)

    def __await__(self) -> Generator[Any, None, Any]:
        future = asyncio.get_running_loop().create_future()
        self._call.add_done_callback(lambda call: _settle(future, call.result))
        try:
            return (yield from future)
        finally:
            self.cancel()

    async def read(self) -> Any:
        future = asyncio.get_running_loop().create_future()
        THREADS.submit(lambda: _settle(future, lambda: next(self._call, aio.EOF)))
        return await future

    async def write(self, request: Message) -> None:
        self._requests.put(request)

    async def done_writing(self) -> None:
        self._requests.put(None)

    def cancel(self) -> None:
        self._call.cancel()
        self._requests.put(None)
