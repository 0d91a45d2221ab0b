import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from weir._errors import invalid
from weir.v1 import worker_service_pb2 as pb
from weir.v1.run_pb2 import Failure

Item = TypeVar("Item", default=Any)

MAX_COST_UNITS = 10**12


def check_cost(units: int) -> int:
    if not isinstance(units, int) or not 0 <= units <= MAX_COST_UNITS:
        raise invalid(f"a cost must be an integer from 0 to {MAX_COST_UNITS}, not {units!r}")
    return units


@dataclass(frozen=True)
class Undo:
    """What a compensation undoes, and why."""

    cause: Literal["cancelled", "failed"]
    reason: str
    """As given to `cancel`."""
    failure: Failure | None
    outcome_known: bool
    """True if the work succeeded, and the task's item has its result. If not, look it up by `task_id`."""
    task_id: str | None
    """The `id` of the task to undo. None if there are several, or if the step has no tasks."""
    task_ids: list[str]
    """The `id` of every task to undo."""
    item_indexes: list[int]
    """The `item_index` of each, for a for-each or a parallel step."""


def _undo_of(undo: pb.Undo) -> Undo:
    failed = undo.HasField("failure")
    item_task_ids = [f"{undo.task_id_prefix}{index}" for index in undo.item_indexes]
    return Undo(
        cause="failed" if failed else "cancelled",
        reason=undo.cancel_reason,
        failure=undo.failure if failed else None,
        outcome_known=undo.outcome_known,
        task_id=undo.task_id or None,
        task_ids=item_task_ids or ([undo.task_id] if undo.task_id else []),
        item_indexes=list(undo.item_indexes),
    )


class Task(Generic[Item]):
    """One attempt, as its handler sees it. Annotate it as `Task[Item]` to have its item converted."""

    item: Item
    """The item of a for-each, or in a compensation what the work gave to merge, if that is known."""

    def __init__(
        self,
        leased: pb.LeasedTask,
        on_cost: Callable[[int], None] = lambda _: None,
        stopped: threading.Event | None = None,
    ) -> None:
        self._on_cost = on_cost
        self._adding_cost = threading.Lock()
        self.id = leased.task_id
        """The same for every attempt: pass it to other services as their idempotency key."""
        self.run_id = leased.run_id
        self.step = leased.step
        self.attempt = leased.attempt
        self.item_index = leased.item_index
        self.traceparent = leased.traceparent
        self.undo = _undo_of(leased.undo) if leased.HasField("undo") else None
        """Set in a compensation."""
        self.stopped = stopped or threading.Event()
        """Set when the work is no longer wanted. An async handler is also cancelled.

        Raise if you stop early: to return says that the work was done.
        """
        self.reported_cost_units: int | None = None

    def report_cost(self, units: int) -> None:
        """Charges the real cost at once. Calls add up, and count however the attempt ends."""
        with self._adding_cost:
            self.reported_cost_units = check_cost((self.reported_cost_units or 0) + check_cost(units))
            self._on_cost(self.reported_cost_units)
