"""The named values of a run that are too large for its state."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterable,
)
from concurrent.futures import Future
from functools import partial
from typing import Any

from weir._callers import AWAITING, Caller, complete
from weir._errors import invalid
from weir._messages import check_name
from weir._threads import THREADS
from weir._transport.connection import Connection
from weir.v1 import output_pb2 as pb
from weir.v1.run_pb2 import Artifact

Piece = bytes | bytearray | memoryview | str

PIECE_BYTES = 256 * 1024
_END = object()


class AsyncArtifacts:
    def __init__(
        self,
        connection: Connection,
        run: dict[str, Any],
        caller: Caller = AWAITING,
        loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.get_running_loop,
    ) -> None:
        """`loop` gives that of the connection. It is asked before each call, and may refuse it."""
        self._connection = connection
        self._run = run
        self._caller = caller
        self._loop = loop

    async def write(
        self, name: str, data: Piece | Iterable[Piece] | AsyncIterable[Piece], *, content_type: str = ""
    ) -> Artifact:
        """Stores it whole or not at all. A file or other pieces are sent once, and not retried."""
        loop = self._loop()
        default_type = "text/plain; charset=utf-8" if isinstance(data, str) else ""
        first = pb.WriteArtifactRequest(artifact=self._ref(name), content_type=content_type or default_type)

        def upload(pieces: AsyncIterator[object]) -> Coroutine[Any, Any, pb.WriteArtifactResponse]:
            return self._connection.upload(first, _requests(pieces), pb.WriteArtifactResponse)

        if isinstance(data, Piece):
            work = self._connection.retrying(lambda: upload(_only(data)))
        elif isinstance(data, AsyncIterable):
            work = upload(_from_loop(aiter(data), asyncio.get_running_loop()))
        elif isinstance(data, Iterable):
            work = upload(_from_thread(data))
        else:
            raise invalid("an artifact must be bytes, a string, a file or an iterable of bytes or strings")
        return (await self._caller.run_on(loop, work)).artifact

    async def read(self, name: str) -> bytes:
        """The run's artifact of this name, or else that of its nearest ancestor that has one."""
        request = pb.ReadArtifactRequest(artifact=self._ref(name))

        # Pieces of two reads might be of two versions, so an attempt that breaks off starts afresh.
        async def attempt() -> bytes:
            responses = self._connection.stream(request, pb.ReadArtifactResponse)
            return b"".join([response.data async for response in responses])

        return await self._caller.run_on(self._loop(), self._connection.retrying(attempt))

    async def stream(self, name: str) -> AsyncGenerator[bytes, None]:
        """The same, piece by piece. It raises if the read breaks off."""
        loop = self._loop()
        request = pb.ReadArtifactRequest(artifact=self._ref(name))
        # Once it is dropped, its event loop closes it, and with it the call.
        responses = self._connection.stream_once_begun(request, pb.ReadArtifactResponse)
        while (response := await self._caller.run_on(loop, _next(responses))) is not _END:
            if response.data:
                yield response.data

    def _ref(self, name: str) -> pb.ArtifactRef:
        return pb.ArtifactRef(name=check_name("an artifact's name", name), **self._run)


class Artifacts:
    def __init__(self, blocking: AsyncArtifacts) -> None:
        self._inner = blocking

    def write(self, name: str, data: Piece | Iterable[Piece], *, content_type: str = "") -> Artifact:
        """Stores it whole or not at all. A file or other pieces are sent once, and not retried."""
        return complete(self._inner.write(name, data, content_type=content_type))

    def read(self, name: str) -> bytes:
        """The run's artifact of this name, or else that of its nearest ancestor that has one."""
        return complete(self._inner.read(name))

    def stream(self, name: str) -> Generator[bytes, None, None]:
        """The same, piece by piece. It raises if the read breaks off."""
        pieces = self._inner.stream(name)
        while (piece := complete(_next(pieces))) is not _END:
            yield piece


async def _next(items: AsyncIterator[object]) -> Any:
    return await anext(items, _END)


async def _only(piece: Piece) -> AsyncIterator[object]:
    yield piece


async def _from_loop(pieces: AsyncIterator[Piece], loop: asyncio.AbstractEventLoop) -> AsyncIterator[object]:
    """The program's iterator belongs to the program's loop."""
    while (piece := await AWAITING.run_on(loop, _next(pieces))) is not _END:
        yield piece


async def _from_thread(data: Iterable[Piece]) -> AsyncIterator[object]:
    """Reading may block, which the connection's loop must not."""
    # A file would yield lines, of any length.
    read = getattr(data, "read", None)
    pieces = iter(lambda: read(PIECE_BYTES) or _END, _END) if read else iter(data)

    def take(taken: Future[object]) -> None:
        if taken.set_running_or_notify_cancel():
            try:
                taken.set_result(next(pieces, _END))
            except BaseException as error:
                taken.set_exception(error)

    while True:
        taken: Future[object] = Future()
        THREADS.submit(partial(take, taken))
        if (piece := await asyncio.wrap_future(taken)) is _END:
            return
        yield piece


async def _requests(pieces: AsyncIterator[object]) -> AsyncGenerator[pb.WriteArtifactRequest, None]:
    async for piece in pieces:
        if not isinstance(piece, Piece):
            raise invalid(f"an artifact's pieces must be bytes or strings, not a {type(piece).__name__}")
        data = piece.encode() if isinstance(piece, str) else bytes(piece)
        for at in range(0, len(data), PIECE_BYTES):
            yield pb.WriteArtifactRequest(data=data[at : at + PIECE_BYTES])
    yield pb.WriteArtifactRequest(last=True)
