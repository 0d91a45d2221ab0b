import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from datetime import timedelta
from typing import Any, Self, Unpack

from google.protobuf.message import Message

from weir._batcher import Batcher
from weir._dispatcher import Dispatcher, DispatchOptions
from weir._handler import Handler
from weir._json import Data
from weir._messages import seconds
from weir._run import HOLD, AsyncDispatchedRun, AsyncRunHandle, Result, has_ended, result_of
from weir._transport.connection import Connection
from weir._transport.options import ClientOptions, Settings
from weir._worker.handle import AsyncWorker, Workers
from weir._worker.options import WorkerOptions
from weir._workflow import Target, Workflow
from weir.v1 import workflow_pb2
from weir.v1 import workflow_service_pb2 as pb
from weir.v1.admin_service_pb2 import CreateTokenRequest
from weir.v1.monitor_service_pb2 import WatchRunsRequest, WatchRunsResponse
from weir.v1.run_pb2 import Run, RunStatus


class AsyncWeir:
    """A client for asyncio. It connects on first use; share one per event loop and namespace."""

    def __init__(self, address: str | Sequence[str] | None = None, **options: Unpack[ClientOptions]) -> None:
        settings = Settings(address, options)
        self._connection = Connection(settings)
        self._batcher = Batcher(self._connection)
        self._dispatcher = Dispatcher(self._batcher)
        self._workers = Workers(settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def register(self, workflow: Workflow, *, make_default: bool | None = None) -> str:
        """Stores a definition, so that others can dispatch it by name. Returns its hash."""
        request = pb.RegisterWorkflowRequest(definition=workflow.definition, make_default=make_default)
        response = await self._connection.call(request, pb.RegisterWorkflowResponse)
        return response.definition_hash

    async def get_definition(self, definition_hash: str) -> workflow_pb2.Workflow:
        request = pb.GetDefinitionRequest(definition_hash=definition_hash)
        return (await self._connection.call(request, pb.GetDefinitionResponse)).definition

    async def dispatch(
        self, workflow: Target, input: Data | None = None, **options: Unpack[DispatchOptions]
    ) -> AsyncDispatchedRun:
        """Starts a run, or finds the one that holds the idempotency key."""
        return AsyncDispatchedRun(self._batcher, await self._dispatcher.dispatch(workflow, input, options))

    async def execute(
        self,
        workflow: Target,
        input: Data | None = None,
        *,
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
        **options: Unpack[DispatchOptions],
    ) -> Result:
        """Dispatches, and waits for the final state. A short run takes a single call."""
        if timeout is not None:
            async with asyncio.timeout(seconds(timeout)):
                return await self.execute(workflow, input, result_type=result_type, **options)
        run = (await self._dispatcher.dispatch(workflow, input, options, HOLD)).run
        if has_ended(run):
            return result_of(run, result_type)
        return await self.run(run.id).result(result_type=result_type)

    def run(self, run_id: str) -> AsyncRunHandle:
        return AsyncRunHandle(self._batcher, run_id=run_id)

    def run_by_key(self, idempotency_key: str) -> AsyncRunHandle:
        return AsyncRunHandle(self._batcher, idempotency_key=idempotency_key)

    async def list_runs(
        self,
        *,
        workflow_name: str = "",
        statuses: Iterable[RunStatus.ValueType] = (),
        labels: Mapping[str, str] | None = None,
        started_by_run_id: str = "",
        compensation_failed: bool = False,
        page_size: int = 0,
    ) -> AsyncGenerator[Run, None]:
        """Yields runs, newest first and without their state, fetching pages as they are needed."""
        request = pb.ListRunsRequest(
            workflow_name=workflow_name,
            statuses=statuses,
            labels=labels,
            started_by_run_id=started_by_run_id,
            compensation_failed=compensation_failed,
            page_size=page_size,
        )
        while True:
            page = await self._connection.call(request, pb.ListRunsResponse)
            for run in page.runs:
                yield run
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def watch_runs(
        self,
        *,
        workflow_name: str = "",
        statuses: Iterable[RunStatus.ValueType] = (),
        labels: Mapping[str, str] | None = None,
        cursor: str = "",
    ) -> AsyncGenerator[WatchRunsResponse, None]:
        """Yields the runs that start or change status, each at least once, until you leave the loop."""
        request = WatchRunsRequest(
            workflow_name=workflow_name, statuses=statuses, labels=labels, cursor=cursor
        )
        async with aclosing(self._connection.follow(request, WatchRunsResponse)) as responses:
            async for response in responses:
                request.cursor = response.cursor = response.cursor or request.cursor
                yield response

    async def call(
        self, request: Message, *, retry: bool | None = None, timeout: timedelta | None = None
    ) -> Any:
        """Sends any request of `weir.v1` to its method. `timeout` is that of one attempt."""
        timeout_s = None if timeout is None else seconds(timeout)
        # A repeated CreateToken would leave a live token whose secret nobody has seen.
        if retry is False or (retry is None and isinstance(request, CreateTokenRequest)):
            return await self._connection.unary(request, Message, timeout_s)
        return await self._connection.retrying(lambda: self._connection.unary(request, Message, timeout_s))

    async def stream(
        self, request: Message, *, retry: bool = True, timeout: timedelta | None = None
    ) -> AsyncGenerator[Any, None]:
        """The same for a method that streams. It is retried only until its first message."""
        timeout_s = None if timeout is None else seconds(timeout)
        messages = self._connection.stream_once_begun(request, Message, timeout_s, retry=retry)
        async with aclosing(messages):
            async for message in messages:
                yield message

    def worker(
        self,
        *served: Workflow | Handler,
        queue: str | None = None,
        concurrency: int = 256,
        worker_id: str | None = None,
        poll_wait: timedelta | None = None,
    ) -> AsyncWorker:
        """Starts a worker for these handlers, and for those that these workflows use on its queue.

        `poll_wait` has no effect, since a worker does not poll.
        """
        self._connection.check_open()
        return self._workers.start(WorkerOptions(served, queue, concurrency, worker_id))

    async def close(self) -> None:
        """Drains this client's workers, then fails the calls that are still open with CANCELLED."""
        await self._workers.close()
        await self._connection.close()
