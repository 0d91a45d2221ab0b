"""Each kind of wait: its key, its message, and the type of its result."""

from collections.abc import Callable, Coroutine, Sequence
from datetime import timedelta
from functools import lru_cache
from types import GenericAlias
from typing import Any

from weir._annotations import MAX_ADAPTERS
from weir._callers import Caller
from weir._durable.keys import digest_of, escaped
from weir._durable.options import delay
from weir._errors import invalid
from weir._json import Data, State
from weir._messages import duration
from weir._run import data_json
from weir._step import Verdict
from weir._steps import Mode, strings, wait_mode
from weir._workflow import Target, Workflow, target_field
from weir.v1 import handler_step_pb2 as pb
from weir.v1.workflow_pb2 import GateKind

Later = Coroutine[Any, Any, Any]


class Waits:
    def __init__(self, wait: Callable[[Caller, str, pb.StepWait, Any], Later]) -> None:
        self._wait = wait

    def sleep(self, caller: Caller, time: timedelta, name: str | None) -> Later:
        return self._wait(caller, _named("sleep", name), pb.StepWait(sleep=delay(time)), None)

    def signal(self, caller: Caller, name: str, timeout: timedelta | None, result_type: Any) -> Later:
        named = _named("signal", name or "")
        return self._wait(caller, named, pb.StepWait(signal=name, timeout=duration(timeout)), result_type)

    def ask(
        self,
        caller: Caller,
        name: str,
        *,
        kind: str = "decision",
        prompt: str = "",
        timeout: timedelta | None = None,
        result_type: Any = None,
    ) -> Later:
        if kind not in ("decision", "approval", "input"):
            raise invalid(f"a gate's kind must be 'decision', 'approval' or 'input', not {kind!r}")
        number = GateKind.Value(f"GATE_KIND_{kind.upper()}")
        # A replay that asks something else must not get the answer to this.
        named = f"{_named('ask', name or '')}:{digest_of(f'{number}:{prompt}')}"
        wait = pb.StepWait(ask=pb.Ask(name=name, kind=number, prompt=prompt), timeout=duration(timeout))
        return self._wait(
            caller, named, wait, result_type if kind == "input" else _verdict_of(result_type or State)
        )

    def child(
        self,
        caller: Caller,
        workflow: Target,
        input: Data | None,
        name: str | None,
        timeout: timedelta | None,
        result_type: Any,
    ) -> Later:
        input_type = workflow.input_type if isinstance(workflow, Workflow) else None
        run = pb.ChildRun(input_json=data_json(input, "input", input_type), **target_field(workflow))
        named = _named("run", (run.definition.name or run.workflow.name) if name is None else name)
        return self._wait(
            caller, named, pb.StepWait(run_workflow=run, timeout=duration(timeout)), result_type
        )

    def runs(
        self,
        caller: Caller,
        run_ids: Sequence[str],
        result_type: Any,
        *,
        by_key: bool = False,
        mode: Mode | None = None,
        quorum: int = 0,
        name: str | None = None,
        timeout: timedelta | None = None,
    ) -> Later:
        runs = pb.RunsWait(run_ids=strings("run_ids", run_ids), by_key=by_key, **wait_mode(mode, quorum))
        wait = pb.StepWait(workflows=runs, timeout=duration(timeout))
        return self._wait(caller, _named("runs", name), wait, result_type and _by_id(result_type))


def _named(kind: str, name: str | None) -> str:
    return f"{kind}:" + ("" if name is None else escaped("a wait's name", name))


@lru_cache(MAX_ADAPTERS)
def _by_id(result_type: Any) -> Any:
    """Cached, since adapters are found by an annotation's identity."""
    return GenericAlias(dict, (str, result_type))


@lru_cache(MAX_ADAPTERS)
def _verdict_of(result_type: Any) -> Any:
    generic: Any = Verdict
    return generic[result_type]
