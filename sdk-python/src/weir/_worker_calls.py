import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import count
from typing import TypeVar

from google.protobuf.message import Message
from grpc import StatusCode

from weir._connection import Connection, pause_s
from weir._errors import WeirError, invalid
from weir._handler import Handler
from weir._messages import duration
from weir._workflow import Workflow
from weir.v1 import worker_service_pb2 as pb

T = TypeVar("T")

log = logging.getLogger("weir")


def choose_handlers(
    served: Sequence[Workflow | Handler], queue: str | None
) -> tuple[str, dict[str, Handler]]:
    uses = [use for each in served if isinstance(each, Workflow) for use in each.handlers]
    if not queue:
        queues = sorted({used for _, used in uses}) or ["default"]
        if len(queues) > 1:
            raise invalid(f"these workflows use the queues {queues}: start a worker for each, with queue set")
        queue = queues[0]
    named: dict[str, Handler] = {}
    used_here = [handler for handler, used in uses if used == queue]
    for handler in [*used_here, *(each for each in served if not isinstance(each, Workflow))]:
        if not isinstance(handler, Handler):
            raise invalid("a worker takes workflows and handlers: decorate the function with @handler")
        if named.setdefault(handler.name, handler) is not handler:
            raise invalid(f"two different handlers are named {handler.name!r}")
    if not named:
        raise invalid(f"the worker has no handler for the queue {queue!r}")
    return queue, named


def _is_hopeless(error: Exception) -> bool:
    return isinstance(error, WeirError) and error.code is StatusCode.INVALID_ARGUMENT


class WorkerCalls:
    """A worker's calls. None of them raises: a worker outlives any outage."""

    def __init__(
        self, connection: Connection, worker_id: str | None, queue: str, handlers: dict[str, Handler]
    ) -> None:
        self.worker_id = worker_id or f"{socket.gethostname()[:64]}-{os.getpid()}-{secrets.token_hex(3)}"
        self._connection = connection
        self._queue = queue
        self._handlers = [
            pb.Handler(name=name, cost_units=each.cost_units) for name, each in handlers.items()
        ]
        self._failing: set[str] = set()

    async def poll(self, max_tasks: int, wait: timedelta) -> Sequence[pb.LeasedTask] | None:
        """None if the call failed."""
        request = self._poll_request(max_tasks, wait)
        timeout_s = wait.total_seconds() + self._connection.attempt_timeout_s
        answer = await self._attempt("PollTasks", request, pb.PollTasksResponse, timeout_s)
        return None if isinstance(answer, Exception) else answer.tasks

    async def heartbeat(self, tokens: list[str], useful_for_s: float) -> set[str] | None:
        """The stale tokens, or None if the call failed."""
        request = pb.HeartbeatRequest(tokens=tokens)
        timeout_s = min(useful_for_s, self._connection.attempt_timeout_s)
        answer = await self._attempt("Heartbeat", request, pb.HeartbeatResponse, timeout_s)
        return None if isinstance(answer, Exception) else set(answer.stale_tokens)

    async def send_costs(self, costs: list[pb.TaskCost], tokens: list[str]) -> set[str] | None:
        """The same for a heartbeat that carries costs."""
        request = pb.HeartbeatRequest(costs=costs, tokens=tokens)
        answer = await self._attempt(
            "Heartbeat", request, pb.HeartbeatResponse, self._connection.attempt_timeout_s
        )
        if isinstance(answer, Exception):
            return set() if _is_hopeless(answer) else None
        return set(answer.stale_tokens)

    async def report(
        self, results: list[pb.TaskResult], wanted: Callable[[], int]
    ) -> Sequence[pb.LeasedTask]:
        """Repeats the report until it is accepted, and returns the follow-up tasks."""
        timeout_s = self._connection.attempt_timeout_s
        for failures in count():
            follow_up = self._poll_request(max_tasks) if (max_tasks := wanted()) else None
            request = pb.ReportTasksRequest(results=results, next=follow_up)
            answer = await self._attempt("ReportTasks", request, pb.ReportTasksResponse, timeout_s)
            if not isinstance(answer, Exception):
                return answer.tasks
            if _is_hopeless(answer):
                break
            await asyncio.sleep(pause_s(failures))
        return []

    def _poll_request(self, max_tasks: int, wait: timedelta | None = None) -> pb.PollTasksRequest:
        return pb.PollTasksRequest(
            worker_id=self.worker_id,
            queue=self._queue,
            handlers=self._handlers,
            max_tasks=max_tasks,
            wait=duration(wait),
        )

    async def _attempt(
        self, method: str, request: Message, answer: type[T], timeout_s: float
    ) -> T | Exception:
        try:
            response = await self._connection.unary(method, request, answer, timeout_s)
        except Exception as error:
            if method not in self._failing:
                log.warning("worker %r: %s failed: %r", self.worker_id, method, error)
            self._failing.add(method)
            return error
        self._failing.discard(method)
        return response
