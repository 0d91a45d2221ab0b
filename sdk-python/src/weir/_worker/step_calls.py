from collections.abc import Callable
from itertools import count

from weir._worker.attempt import Attempt
from weir.v1.handler_step_pb2 import StepCall, StepReply


class StepCalls:
    """The calls of all a worker's handlers. Each stays with its attempt until some carrier has a reply."""

    def __init__(self) -> None:
        self._ids = count(1)
        self._open: dict[int, tuple[Attempt, Callable[[StepReply], None]]] = {}

    def send(
        self, attempt: Attempt, call: StepCall, within_s: float, then: Callable[[StepReply], None]
    ) -> None:
        call.id, call.token = next(self._ids), attempt.token
        self._open[call.id] = attempt, then
        attempt.calls[call.id] = call
        if attempt.carrier:
            attempt.carrier.send_call(call, within_s)

    def answer(self, reply: StepReply) -> None:
        # A call that was sent again may be answered on both streams.
        if reply.id in self._open:
            self._forget(reply.id)(reply)

    def drop(self, attempt: Attempt) -> None:
        for call_id in list(attempt.calls):
            self._forget(call_id)

    def _forget(self, call_id: int) -> Callable[[StepReply], None]:
        attempt, then = self._open.pop(call_id)
        del attempt.calls[call_id]
        if attempt.carrier:
            attempt.carrier.forget_call(call_id)
        return then
