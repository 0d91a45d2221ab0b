from collections.abc import Iterable

from weir.v1.worker_service_pb2 import LeasedTask


class States:
    """The states that one stream has been sent, so that it need only be sent what changes.

    They stay text, so each handler parses a copy of its own, on its own thread.
    """

    def __init__(self) -> None:
        # For each run, the text of each member, by the text of its key.
        self._runs: dict[str, dict[str, str]] = {}

    def state_of(self, task: LeasedTask) -> str:
        """Call it once for every task, in the order of their arrival."""
        if not task.HasField("state_update"):
            return task.state_json
        if task.state_update.reset:
            self._runs[task.run_id] = {}
        members = self._runs[task.run_id]
        for member in task.state_update.members:
            members[member.key_json] = f"{member.key_json}:{member.value_json}"
        return f"{{{','.join(members.values())}}}"

    def forget(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self._runs.pop(run_id, None)
