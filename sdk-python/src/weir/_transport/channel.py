from typing import Any

import grpc
from google.protobuf.message import Message

from weir._transport.asyncio_api import ASYNCIO_API
from weir._transport.blocking_calls import BlockingCall
from weir._transport.methods import Method
from weir._transport.options import Headers, Settings


class Channel:
    """The way to one address. It belongs to the event loop that made it."""

    def __init__(self, address: str, settings: Settings) -> None:
        self.address = address
        self.avoid_until_s = 0.0
        self._is_blocking = not ASYNCIO_API.works
        credentials = settings.credentials()

        def connect(api: Any) -> Any:
            if credentials:
                return api.secure_channel(address, credentials, settings.channel_options)
            return api.insecure_channel(address, settings.channel_options)

        self._channel = connect(grpc) if self._is_blocking else ASYNCIO_API.make_channel(connect)
        self._stubs: dict[Method, Any] = {}

    def start(
        self, method: Method, request: Message | None, headers: Headers, timeout_s: float | None
    ) -> Any:
        """Returns a call of gRPC's asyncio API, or one like it. Without a request, write them to the call."""
        stub = self._stubs.get(method)
        if stub is None:
            codecs = method.request.SerializeToString, method.response.FromString
            stub = self._stubs[method] = getattr(self._channel, method.kind)(method.path, *codecs)
        if self._is_blocking:
            return BlockingCall(stub, method.kind, request, timeout=timeout_s, metadata=headers)
        return stub(request, timeout=timeout_s, metadata=headers)

    async def close(self) -> None:
        if self._is_blocking:
            self._channel.close()
        else:
            await self._channel.close(None)
