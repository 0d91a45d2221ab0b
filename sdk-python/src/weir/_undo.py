from dataclasses import dataclass
from typing import Literal

from weir.v1 import worker_service_pb2 as pb
from weir.v1.run_pb2 import Failure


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


def undo_of(undo: pb.Undo) -> Undo:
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
