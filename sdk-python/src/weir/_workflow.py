from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from datetime import timedelta
from typing import Any, Literal, Unpack

from weir._errors import check_keys, invalid
from weir._handler import Handler
from weir._json import Data
from weir._messages import duration
from weir._steps import (
    Mode,
    Retry,
    StepOptions,
    Work,
    name_steps,
    one_of,
    signal_filter,
    spec_of,
    strings,
    wait_mode,
)
from weir.v1 import workflow_pb2 as pb


class Workflow:
    """A definition. Every method returns a new one, and sends only what it was given."""

    def __init__(
        self,
        name: str,
        *,
        version: str = "",
        budget: pb.Budget | None = None,
        queue: str = "",
        priority: int = 0,
        retry: Retry | None = None,
        timeout: timedelta | None = None,
        compensate_on_failure: bool = False,
        input_type: type[Any] | None = None,
    ) -> None:
        self.input_type = input_type
        """What this client checks an input against. It is no part of the definition."""
        self._draft = pb.Workflow(
            name=name,
            version=version,
            budget=budget,
            queue=queue,
            priority=priority,
            retry=retry.encode() if retry else None,
            timeout=duration(timeout),
            compensate_on_failure=compensate_on_failure,
        )
        self.handlers: tuple[tuple[Handler, str], ...] = ()
        """Its handlers and its children's, each with the name of its queue."""

    @property
    def definition(self) -> pb.Workflow:
        """The message that the service receives."""
        definition = deepcopy(self._draft)
        name_steps(definition.steps)
        return definition

    def step(self, work: Work, **options: Unpack[StepOptions]) -> Workflow:
        """Runs a handler, and merges its output into the state."""
        return self._add(pb.Step(task=spec_of(work).encode()), options, [work])

    def for_each(
        self,
        items_key: str,
        work: Work,
        *,
        result_key: str = "",
        mode: Mode | None = None,
        quorum: int = 0,
        max_concurrency: int = 0,
        max_failures: int = 0,
        discard_outputs: bool = False,
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Runs a handler once for each item of a list in the state."""
        kind = pb.ForEach(
            items_key=items_key,
            task=spec_of(work).encode(),
            result_key=result_key,
            max_concurrency=max_concurrency,
            max_failures=max_failures,
            discard_outputs=discard_outputs,
            **wait_mode(mode, quorum),
        )
        return self._add(pb.Step(for_each=kind), options, [work])

    def parallel(self, *works: Work, **options: Unpack[StepOptions]) -> Workflow:
        """Runs fixed tasks at once, and merges their outputs in this order."""
        kind = pb.Parallel(tasks=[spec_of(work).encode() for work in works])
        return self._add(pb.Step(parallel=kind), options, works)

    def start_workflows(
        self,
        items_key: str,
        child: Target,
        *,
        group: str = "",
        result_key: str = "",
        payload_key: str = "",
        inherit_state: bool = False,
        child_key: pb.ChildKey | None = None,
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Starts one independent run for each item of a list in the state, and moves on."""
        kind = pb.StartWorkflows(
            items_key=items_key,
            group_key=group,
            result_key=result_key,
            payload_key=payload_key,
            inherit_state=inherit_state,
            child_key=child_key,
            **target_field(child),
        )
        return self._add(pb.Step(start_workflows=kind), options, child=child)

    def run_workflow(
        self, child: Target, *, input_key: str = "", result_key: str = "", **options: Unpack[StepOptions]
    ) -> Workflow:
        """Runs another workflow as one step."""
        kind = pb.RunWorkflow(input_key=input_key, result_key=result_key, **target_field(child))
        return self._add(pb.Step(run_workflow=kind), options, child=child)

    def wait_for_workflow(
        self,
        *,
        run_id: str | None = None,
        state_key: str | None = None,
        by_key: bool = False,
        result_key: str = "",
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Waits until another run has completed."""
        source = one_of(run_id=run_id, state_key=state_key)
        kind = pb.WaitForWorkflow(by_key=by_key, result_key=result_key, **source)
        return self._add(pb.Step(wait_for_workflow=kind), options)

    def wait_for_workflows(
        self,
        *,
        run_ids: Sequence[str] = (),
        state_key: str = "",
        group: str = "",
        by_key: bool = False,
        mode: Mode | None = None,
        quorum: int = 0,
        cancel_remaining: bool = False,
        result_key: str = "",
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Waits until all, any or a quorum of several runs have completed."""
        kind = pb.WaitForWorkflows(
            run_ids=strings("run_ids", run_ids),
            state_key=state_key,
            group_key=group,
            by_key=by_key,
            cancel_remaining=cancel_remaining,
            result_key=result_key,
            **wait_mode(mode, quorum),
        )
        return self._add(pb.Step(wait_for_workflows=kind), options)

    def wait_for_signal(
        self,
        signal: str,
        *,
        result_key: str = "",
        match: Data | None = None,
        correlation_key: str = "",
        only_new: bool = False,
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Waits for a signal, or takes one that arrived earlier."""
        wanted = signal_filter(match, correlation_key, only_new)
        kind = pb.WaitForSignal(name=signal, result_key=result_key, filter=wanted)
        return self._add(pb.Step(wait_for_signal=kind), options)

    def wait_for_signals(
        self,
        signals: Sequence[str],
        *,
        mode: Mode | None = None,
        quorum: int = 0,
        result_key: str = "",
        match: Data | None = None,
        correlation_key: str = "",
        only_new: bool = False,
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Waits until all, any or a quorum of the named signals have arrived."""
        kind = pb.WaitForSignals(
            names=strings("signals", signals),
            result_key=result_key,
            filter=signal_filter(match, correlation_key, only_new),
            **wait_mode(mode, quorum),
        )
        return self._add(pb.Step(wait_for_signals=kind), options)

    def gate(
        self,
        kind: Literal["approval", "input", "decision"],
        *,
        prompt: str = "",
        result_key: str = "",
        on_reject: str = "",
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Waits for an answer, which counts only while the run is at this step."""
        number = pb.GateKind.Value(f"GATE_KIND_{kind.upper()}")
        gate = pb.Gate(kind=number, prompt=prompt, result_key=result_key, on_reject=on_reject)
        return self._add(pb.Step(gate=gate), options)

    def delay(self, time: timedelta, **options: Unpack[StepOptions]) -> Workflow:
        """Parks the run for a while."""
        return self._add(pb.Step(delay=pb.Delay(duration=duration(time))), options)

    def branch(
        self, cases: Mapping[str, str], *, default_step: str = "", **options: Unpack[StepOptions]
    ) -> Workflow:
        """Goes to the step of the first CEL condition that holds."""
        listed = [pb.BranchCase(when=when, next_step=step) for when, step in cases.items()]
        return self._add(pb.Step(branch=pb.Branch(cases=listed, default_step=default_step)), options)

    def repeat(
        self,
        from_step: str,
        *,
        max_iterations: int,
        while_: str | None = None,
        until: str | None = None,
        **options: Unpack[StepOptions],
    ) -> Workflow:
        """Goes back to an earlier step, while or until a CEL condition holds."""
        condition = one_of(**{"while": while_, "until": until})
        kind = pb.Repeat(from_step=from_step, max_iterations=max_iterations, **condition)
        return self._add(pb.Step(repeat=kind), options)

    def _add(
        self, step: pb.Step, options: StepOptions, works: Sequence[Work] = (), child: Target | None = None
    ) -> Workflow:
        check_keys(options, StepOptions.__annotations__)
        # On the wire an empty condition means none, which would run the step every time.
        if options.get("when") == "":
            raise invalid('when must be a CEL condition, such as "state.total > 100"')
        undo = options.get("compensation")
        common = pb.Step(
            name=options.get("name", ""),
            when=options.get("when", ""),
            timeout=duration(options.get("timeout")),
            on_timeout=options.get("on_timeout", ""),
            compensation=None if undo is None else spec_of(undo).encode(),
        )
        step.MergeFrom(common)
        longer = copy(self)
        longer._draft = deepcopy(self._draft)
        longer._draft.steps.append(step)
        for spec in map(spec_of, works if undo is None else [*works, undo]):
            if isinstance(spec.handler, Handler):
                longer.handlers += ((spec.handler, spec.queue or self._draft.queue or "default"),)
        if isinstance(child, Workflow):
            longer.handlers += child.handlers
        return longer


Target = Workflow | pb.WorkflowRef | str


def target_field(target: Target) -> dict[str, Any]:
    if isinstance(target, Workflow):
        return {"definition": target.definition}
    return {"workflow": pb.WorkflowRef(name=target) if isinstance(target, str) else target}
