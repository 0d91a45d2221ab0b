"""Sends the requests of a call that streams them, and gets its one answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import Any

import grpc
from google.protobuf.message import Message
from grpc import StatusCode, aio

from weir._callers import complete


async def upload(call: Any, first: Message, rest: AsyncIterator[Message]) -> Any:
    # When a refusal crosses a write, gRPC's asyncio API replaces the service's status with INTERNAL. It
    # calls back for each, and by then has the status at hand, so that reading it does not wait.
    refusals: list[aio.AioRpcError] = []

    def keep_status(done: aio.Call) -> None:
        if (code := complete(done.code())) not in (StatusCode.OK, StatusCode.INTERNAL):
            trailers, details = complete(done.trailing_metadata()), complete(done.details())
            refusals.append(aio.AioRpcError(code, aio.Metadata(), trailers, details))

    if isinstance(call, aio.Call):
        call.add_done_callback(keep_status)
    if await _was_sent(call.write(first)):
        async for request in rest:
            if not await _was_sent(call.write(request)):
                break
        else:
            await _was_sent(call.done_writing())
    try:
        return await call
    except grpc.RpcError as error:
        raise (refusals[0] if refusals else error) from None


async def _was_sent(writing: Awaitable[None]) -> bool:
    """A write fails only when its call has, and it is the call's answer that says why."""
    try:
        await writing
    except (asyncio.InvalidStateError, grpc.RpcError):
        return False
    return True
