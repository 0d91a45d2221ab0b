"""A server that answers as the test says."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode, aio

from weir import AsyncWeir
from weir.v1 import worker_service_pb2 as work
from weir.v1.admin_service_pb2_grpc import add_AdminServiceServicer_to_server
from weir.v1.monitor_service_pb2_grpc import add_MonitorServiceServicer_to_server
from weir.v1.worker_service_pb2_grpc import add_WorkerServiceServicer_to_server
from weir.v1.workflow_service_pb2_grpc import add_WorkflowServiceServicer_to_server

LONG = Duration(seconds=10**6)


def leased(token: str, **fields: Any) -> work.LeasedTask:
    usual: Any = {"run_id": token, "step": token, "handler": "act", "state_json": "{}", "lease": LONG}
    return work.LeasedTask(token=token, **usual | fields)


class WorkStream:
    """The service's end of one stream. It acknowledges each request at once, unless `acks` is turned off."""

    def __init__(self) -> None:
        self.acks = True
        self.requests: list[work.WorkRequest] = []
        self.responses: asyncio.Queue[work.WorkResponse | StatusCode] = asyncio.Queue()
        self.closed_by_worker = False
        self.changed = asyncio.Event()

    def send(self, *tasks: work.LeasedTask, **fields: Any) -> None:
        self.responses.put_nowait(work.WorkResponse(tasks=tasks, **fields))

    def acknowledge_all(self) -> None:
        self.acks = True
        self.send(acked_ids=[request.id for request in self.requests])

    def all(self, field: str) -> list[Any]:
        return [each for request in self.requests for each in getattr(request, field)]

    @property
    def slots(self) -> list[int]:
        return [request.slots for request in self.requests if request.HasField("slots")]

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.changed.clear()
            await self.changed.wait()

    async def result(self, token: str) -> Any:
        await self.until(lambda: token in [result.token for result in self.all("results")])
        return next(result for result in self.all("results") if result.token == token)

    async def read(self, requests: AsyncIterator[work.WorkRequest]) -> None:
        async for request in requests:
            self.requests.append(request)
            if self.acks:
                self.send(acked_ids=[request.id])
            self.changed.set()
        self.closed_by_worker = True
        self.changed.set()
        self.responses.put_nowait(StatusCode.OK)


class Script:
    """Hands each call to the test, and answers as the test says."""

    def __init__(self) -> None:
        self.calls: asyncio.Queue[tuple[str, Any, asyncio.Future[Any]]] = asyncio.Queue()
        self.streams: asyncio.Queue[WorkStream] = asyncio.Queue()
        self.endings: asyncio.Queue[str] = asyncio.Queue()
        self.address = ""
        self.headers: dict[str, str] = {}

    def __getattr__(self, method: str) -> Any:
        return partial(self._stream if method in ("Batch", "WatchRun", "WatchRuns") else self._unary, method)

    async def _ask(self, method: str, request: object, context: Any) -> object:
        answer = asyncio.get_running_loop().create_future()
        self.headers = dict(context.invocation_metadata())
        self.calls.put_nowait((method, request, answer))
        return await answer

    async def _unary(self, method: str, request: object, context: Any) -> object:
        answer = await self._ask(method, request, context)
        if isinstance(answer, StatusCode):
            await context.abort(answer, "scripted")
        return answer

    async def _stream(self, method: str, request: object, context: Any) -> AsyncIterator[object]:
        """The answer may be a list of messages, seconds to wait and a status."""
        answer = await self._ask(method, request, context)
        try:
            for each in answer if isinstance(answer, list) else [answer]:
                if isinstance(each, StatusCode):
                    await context.abort(each, "scripted")
                elif isinstance(each, float):
                    await asyncio.sleep(each)
                else:
                    yield each
            self.endings.put_nowait("closed")
        except asyncio.CancelledError:
            self.endings.put_nowait("reset")
            raise

    async def Work(self, requests: Any, context: Any) -> AsyncIterator[object]:  # noqa: N802
        stream = WorkStream()
        self.headers = dict(context.invocation_metadata())
        reading = asyncio.create_task(stream.read(requests))
        self.streams.put_nowait(stream)
        try:
            while not isinstance(response := await stream.responses.get(), StatusCode):
                yield response
            if response is not StatusCode.OK:
                await context.abort(response, "scripted")
        finally:
            reading.cancel()

    async def expect(self, method: str, answer: object) -> Any:
        called, request, future = await self.calls.get()
        assert called == method
        future.set_result(answer)
        return request

    async def open_stream(self) -> WorkStream:
        """The next stream, once the worker has given it slots."""
        stream = await self.streams.get()
        await stream.until(lambda: stream.slots)
        return stream


@asynccontextmanager
async def serving(
    host: str = "127.0.0.1", port: int = 0, tls: Any = None, **options: int
) -> AsyncIterator[Script]:
    server: Any = aio.server(options=[(f"grpc.{name}", value) for name, value in options.items()])
    script: Any = Script()
    add_AdminServiceServicer_to_server(script, server)
    add_MonitorServiceServicer_to_server(script, server)
    add_WorkflowServiceServicer_to_server(script, server)
    add_WorkerServiceServicer_to_server(script, server)
    address = f"{host}:{port}"
    script.address = (
        f"{host}:{server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)}"
    )
    await server.start()
    try:
        yield script
    finally:
        await server.stop(None)


def scripted(test: Callable[[AsyncWeir, Script], Awaitable[None]]) -> Callable[[], None]:
    async def run() -> None:
        async with asyncio.timeout(60), serving() as script, AsyncWeir(script.address) as weir:
            await test(weir, script)

    return lambda: asyncio.run(run())
