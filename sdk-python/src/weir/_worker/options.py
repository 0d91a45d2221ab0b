import os
import secrets
import socket
from collections.abc import Sequence

from weir._errors import invalid
from weir._handler import Handler
from weir._workflow import Workflow

MAX_CONCURRENCY = 2**31 - 1


class WorkerOptions:
    """What a worker serves, checked before it starts."""

    def __init__(
        self, served: Sequence[Workflow | Handler], queue: str | None, concurrency: int, worker_id: str | None
    ) -> None:
        if not isinstance(concurrency, int) or concurrency < 1:
            raise invalid(f"concurrency must be an integer of at least 1, not {concurrency!r}")
        self.concurrency = min(concurrency, MAX_CONCURRENCY)
        self.id = worker_id or f"{socket.gethostname()[:64]}-{os.getpid()}-{secrets.token_hex(3)}"
        self.queue, self.handlers = _choose_handlers(served, queue)
        for handler in self.handlers.values():
            handler.types()


def _choose_handlers(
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
