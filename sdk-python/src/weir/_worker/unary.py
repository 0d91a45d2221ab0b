import asyncio

from grpc import StatusCode

from weir._errors import WeirError
from weir._transport.connection import Connection
from weir._transport.retries import pause_s
from weir._worker.attempt import Attempt
from weir._worker.carrier import Carrier, Parcel
from weir._worker.stream import Listener
from weir._worker.trouble import Outage
from weir.v1 import worker_service_pb2 as pb
from weir.v1.handler_step_pb2 import STEP_STATE_STALE, StepCall, StepReply


class UnaryCalls(Carrier):
    """Carries what a stopped worker still has to say, for as long as its client is open."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, connection: Connection, worker_id: str, listener: Listener
    ) -> None:
        super().__init__(loop)
        self._connection = connection
        self._listener = listener
        self._outage = Outage(worker_id, "a report after its stop")
        self._sending: asyncio.Task[None] | None = None

    def add(self, attempt: Attempt) -> None:
        super().add(attempt)
        if self._sending is None:
            self._sending = self._loop.create_task(self._send_all())

    def remove(self, attempt: Attempt) -> None:
        super().remove(attempt)
        self._due.set()

    def send_call(self, call: StepCall, within_s: float = 0) -> None:
        # Each goes by itself, as the service may hold it for long.
        self._connection.spawn(self._call(pb.CallStepRequest(call=call)))

    async def _call(self, request: pb.CallStepRequest) -> None:
        try:
            reply = (await self._connection.call(request, pb.CallStepResponse)).reply
        except Exception as error:
            if not self._connection.closed:
                self._outage.failed(error)
            # The task has been handed back, so its handler should stop and not wait for ever.
            reply = StepReply(state=STEP_STATE_STALE)
        reply.id = request.call.id
        self._listener.replied(reply)

    async def _send_all(self) -> None:
        failures = 0
        while self.attempts and not self._connection.closed:
            await self._due.wait()
            parcel = self._take()
            try:
                await self._send(parcel)
            except Exception as error:
                if self._connection.closed:
                    break
                self._outage.failed(error)
                # The service would refuse an invalid request every time.
                if not (isinstance(error, WeirError) and error.code is StatusCode.INVALID_ARGUMENT):
                    await asyncio.sleep(pause_s(failures))
                    failures += 1
                    for attempt in list(self.attempts):
                        self.adopt(attempt)
                    continue
            else:
                failures = 0
                self._outage.ended()
            self._listener.acknowledged(parcel)
            self._listener.settle()
        self._sending = None

    async def _send(self, parcel: Parcel) -> None:
        request = parcel.request
        if request.heartbeats or request.costs:
            heartbeat = pb.HeartbeatRequest(tokens=request.heartbeats, costs=request.costs)
            await self._connection.unary(heartbeat, pb.HeartbeatResponse)
        if request.results:
            await self._connection.unary(
                pb.ReportTasksRequest(results=request.results), pb.ReportTasksResponse
            )
