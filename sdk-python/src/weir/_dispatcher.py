from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict
from weakref import WeakKeyDictionary

from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode

from weir._batcher import Batcher
from weir._errors import WeirError, check_keys
from weir._json import Data
from weir._messages import given_or_random
from weir._run import data_json
from weir._workflow import Target, Workflow, target_field
from weir.v1 import workflow_pb2
from weir.v1 import workflow_service_pb2 as pb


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
    traceparent: str | None


class Dispatcher:
    def __init__(self, batcher: Batcher) -> None:
        self._batcher = batcher
        self._current_trace = batcher.connection.settings.current_trace or (lambda: None)
        self._hashes: WeakKeyDictionary[Workflow, str] = WeakKeyDictionary()

    async def dispatch(
        self, workflow: Target, input: Data | None, options: DispatchOptions, wait: Duration | None = None
    ) -> pb.DispatchResponse:
        check_keys(options, DispatchOptions.__annotations__)
        key, signal = options.get("idempotency_key"), options.get("signal")
        request = pb.DispatchRequest(
            input_json=data_json(
                input, "input", workflow.input_type if isinstance(workflow, Workflow) else None
            ),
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
        response = await self._send(workflow, request, options.get("traceparent") or self._current_trace())
        # Only an earlier attempt of this very call can have used a generated key or id.
        response.created |= key is None
        response.duplicate_signal &= signal is not None and signal.signal_id is not None
        return response

    async def _send(
        self, workflow: Target, request: pb.DispatchRequest, traceparent: str | None
    ) -> pb.DispatchResponse:
        """Names by its hash each definition that the service is known to have."""
        if isinstance(workflow, Workflow) and workflow in self._hashes:
            request.definition_hash = self._hashes[workflow]
            try:
                return await self._batcher.call(request, pb.DispatchResponse, traceparent)
            except WeirError as error:
                if error.code is not StatusCode.NOT_FOUND:
                    raise
                self._hashes.pop(workflow, None)
        request.MergeFrom(pb.DispatchRequest(**target_field(workflow)))
        response = await self._batcher.call(request, pb.DispatchResponse, traceparent)
        # A run that already held the key may have any other definition.
        if isinstance(workflow, Workflow) and response.created:
            self._hashes[workflow] = response.run.definition_hash
        return response
