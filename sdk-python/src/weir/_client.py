import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self, TypedDict, Unpack
from weakref import WeakKeyDictionary

from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode

from weir._batcher import Batcher
from weir._connection import Connection
from weir._errors import WeirError
from weir._handler import Handler
from weir._json import Data, State
from weir._messages import given_or_random
from weir._options import ClientOptions, check_keys
from weir._run import HOLD, AsyncDispatchedRun, AsyncRunHandle, data_json, has_ended, result_of
from weir._worker import AsyncWorker
from weir._workflow import Target, Workflow, target_field
from weir.v1 import workflow_pb2
from weir.v1 import workflow_service_pb2 as pb
from weir.v1.run_pb2 import Run, RunStatus


@dataclass(frozen=True)
class FirstSignal:
    """Goes to the run that holds the key, new or not, in the same commit that would start it."""

    name: str
    data: Data | None = None
    signal_id: str | None = None


class DispatchOptions(TypedDict, total=False):
    idempotency_key: str | None
    reject_mismatch: bool
    labels: Mapping[str, str]
    budget: workflow_pb2.Budget | None
    signal: FirstSignal


class AsyncWeir:
    """A client for asyncio. It connects on first use; share one per event loop and namespace."""

    def __init__(self, address: str | Sequence[str] | None = None, **options: Unpack[ClientOptions]) -> None:
        self._connection = Connection(address, options)
        self._batcher = Batcher(self._connection)
        self._hashes: WeakKeyDictionary[Workflow, str] = WeakKeyDictionary()
        self._workers: set[AsyncWorker] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def register(self, workflow: Workflow, *, make_default: bool | None = None) -> str:
        """Stores a definition, so that others can dispatch it by name. Returns its hash."""
        request = pb.RegisterWorkflowRequest(definition=workflow.definition, make_default=make_default)
        response = await self._connection.call("RegisterWorkflow", request, pb.RegisterWorkflowResponse)
        return response.definition_hash

    async def get_definition(self, definition_hash: str) -> workflow_pb2.Workflow:
        request = pb.GetDefinitionRequest(definition_hash=definition_hash)
        return (await self._connection.call("GetDefinition", request, pb.GetDefinitionResponse)).definition

    async def dispatch(
        self, workflow: Target, input: Data | None = None, **options: Unpack[DispatchOptions]
    ) -> AsyncDispatchedRun:
        """Starts a run, or finds the one that holds the idempotency key."""
        return AsyncDispatchedRun(self._batcher, await self._dispatch(workflow, input, options, None))

    async def execute(
        self, workflow: Target, input: Data | None = None, **options: Unpack[DispatchOptions]
    ) -> State:
        """Dispatches, and waits for the final state. A short run takes a single call."""
        run = (await self._dispatch(workflow, input, options, HOLD)).run
        return result_of(run) if has_ended(run) else await self.run(run.id).result()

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
            page = await self._connection.call("ListRuns", request, pb.ListRunsResponse)
            for run in page.runs:
                yield run
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def worker(
        self,
        *served: Workflow | Handler,
        queue: str | None = None,
        concurrency: int = 256,
        worker_id: str | None = None,
        poll_wait: timedelta = timedelta(seconds=2),
    ) -> AsyncWorker:
        """Starts a worker for these handlers, and for those that these workflows use on its queue."""
        self._connection.check_open()
        worker = AsyncWorker(
            self._connection, served, queue, concurrency, worker_id, poll_wait, self._workers.discard
        )
        self._workers.add(worker)
        return worker

    async def close(self) -> None:
        """Drains this client's workers, then fails the calls that are still open with CANCELLED."""
        await asyncio.gather(*(worker.stop() for worker in self._workers))
        await self._connection.close()

    async def _dispatch(
        self, workflow: Target, input: Data | None, options: DispatchOptions, wait: Duration | None
    ) -> pb.DispatchResponse:
        check_keys(options, DispatchOptions.__annotations__)
        key, signal = options.get("idempotency_key"), options.get("signal")
        request = pb.DispatchRequest(
            input_json=data_json(input, "input"),
            idempotency_key=given_or_random("idempotency_key", key),
            reject_mismatch=options.get("reject_mismatch", False),
            labels=options.get("labels"),
            budget=options.get("budget"),
            wait=wait,
        )
        if signal:
            request.signal.name = signal.name
            request.signal.data_json = data_json(signal.data)
            request.signal.signal_id = given_or_random("signal_id", signal.signal_id)
        response = await self._send(workflow, request)
        # Only an earlier attempt of this very call can have used a generated key or id.
        response.created |= key is None
        response.duplicate_signal &= signal is not None and signal.signal_id is not None
        return response

    async def _send(self, workflow: Target, request: pb.DispatchRequest) -> pb.DispatchResponse:
        """Names by its hash each definition that the service is known to have."""
        if isinstance(workflow, Workflow) and workflow in self._hashes:
            request.definition_hash = self._hashes[workflow]
            try:
                return await self._batcher.call(request, pb.DispatchResponse)
            except WeirError as error:
                if error.code is not StatusCode.NOT_FOUND:
                    raise
                self._hashes.pop(workflow, None)
        request.MergeFrom(pb.DispatchRequest(**target_field(workflow)))
        response = await self._batcher.call(request, pb.DispatchResponse)
        # A run that already held the key may have any other definition.
        if isinstance(workflow, Workflow) and response.created:
            self._hashes[workflow] = response.run.definition_hash
        return response
