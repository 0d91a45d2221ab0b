"""A server that answers as the test says."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from grpc import StatusCode, aio

from weir import AsyncWeir
from weir.v1.worker_service_pb2_grpc import add_WorkerServiceServicer_to_server
from weir.v1.workflow_service_pb2_grpc import add_WorkflowServiceServicer_to_server


class Script:
    """Hands each call to the test, and answers as the test says."""

    def __init__(self) -> None:
        self.calls: asyncio.Queue[tuple[str, Any, asyncio.Future[Any]]] = asyncio.Queue()
        self.address = ""
        self.headers: dict[str, str] = {}

    def __getattr__(self, method: str) -> Any:
        return partial(self._stream if method in ("Batch", "WatchRun") else self._unary, method)

    async def _unary(self, method: str, request: object, context: Any) -> object:
        answer = asyncio.get_running_loop().create_future()
        self.headers = dict(context.invocation_metadata())
        self.calls.put_nowait((method, request, answer))
        if isinstance(await answer, StatusCode):
            await context.abort(answer.result(), "scripted")
        return answer.result()

    async def _stream(self, method: str, request: object, context: Any) -> AsyncIterator[object]:
        yield await self._unary(method, request, context)

    async def expect(self, method: str, answer: object) -> Any:
        called, request, future = await self.calls.get()
        assert called == method
        future.set_result(answer)
        return request


def scripted(test: Callable[[AsyncWeir, Script], Awaitable[None]]) -> Callable[[], None]:
    async def run() -> None:
        server: Any = aio.server()
        script: Any = Script()
        add_WorkflowServiceServicer_to_server(script, server)
        add_WorkerServiceServicer_to_server(script, server)
        script.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        await server.start()
        try:
            async with asyncio.timeout(60), AsyncWeir(script.address) as weir:
                await test(weir, script)
        finally:
            await server.stop(None)

    return lambda: asyncio.run(run())
