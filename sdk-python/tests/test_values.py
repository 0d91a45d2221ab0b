import pickle
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import pytest
from grpc import StatusCode

from weir import (
    ReleaseTask,
    Run,
    RunFailedError,
    State,
    Task,
    TaskSpec,
    Undo,
    Weir,
    WeirError,
    Workflow,
    dump_json,
    handler,
    parse_json,
)
from weir._messages import MAX_BATCH_BYTES, in_batches
from weir.v1 import worker_service_pb2 as leases
from weir.v1 import workflow_pb2 as pb
from weir.v1.run_pb2 import Failure

FLOW: Any = Workflow("flow")


@handler
def work(state: State, task: Task) -> None:
    pass


def test_json_keeps_every_digit_and_character() -> None:
    text = r'{"a":[123456789012345678901234567890,0.1,0.12345678901234567890123,1E+400],"🌊":"\ud800"}'
    value = parse_json(text)
    assert [type(number) for number in value["a"]] == [int, float, Decimal, Decimal]
    assert dump_json(MappingProxyType(value)) == text


@pytest.mark.parametrize("value", [float("nan"), float("inf"), Decimal("NaN"), b"bytes", {1}, object()])
def test_json_refuses_what_it_cannot_hold(value: object) -> None:
    with pytest.raises(WeirError, match=r"input\.value is not JSON"):
        dump_json({"value": value}, "input")


def test_a_workflow_has_no_defaults_and_never_changes() -> None:
    first = Workflow("flow").step(work)
    assert [step.name for step in first.step(work).definition.steps] == ["", ""]
    assert first.definition == pb.Workflow(
        name="flow", steps=[pb.Step(name="work", task=pb.Task(handler="work"))]
    )


def test_a_workflow_knows_the_queue_of_each_handler() -> None:
    child = Workflow("child").step(work)
    flow = Workflow("flow", queue="main").step(work, compensation=TaskSpec(work, queue="undo"))
    assert [queue for _, queue in flow.run_workflow(child).handlers] == ["main", "undo", "default"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: FLOW.step(print), "decorate the function"),
        (lambda: FLOW.step(work, nmae="x"), "unknown option 'nmae'"),
        (lambda: FLOW.step(work, when=""), "when must be a CEL condition"),
        (lambda: FLOW.delay(5), "must be a timedelta"),
        (lambda: FLOW.wait_for_signals("ab"), "not a string"),
        (lambda: FLOW.wait_for_signal("a", match={"id": [2**53]}), "cannot hold"),
        (lambda: FLOW.wait_for_workflow(run_id="a", state_key="b"), "exactly one of"),
        (lambda: FLOW.step(work).for_each("items", work).definition, "set name or result_key"),
        (lambda: ReleaseTask(timedelta(seconds=-1)), "0 to 365 days"),
        (lambda: Weir("http://127.0.0.1:7400"), "host:port"),
        (lambda: Weir(namespace="é"), "printable ASCII"),
        (lambda: Weir().dispatch(FLOW, idempotency_key=" "), "must not be blank"),
        (lambda: Weir().dispatch(FLOW, traceparent="00-1"), "not a W3C trace context"),
        (lambda: Weir().call({"run_id": "a"}), "takes a request message"),  # type: ignore[arg-type]
        (lambda: Weir().call(leases.Undo()), "takes a request message"),
        (lambda: Weir().call(leases.WorkRequest()), "made with a worker"),
        (lambda: next(Weir().stream(leases.HeartbeatRequest())), r"made with call\(\)"),
        (lambda: Weir().call(leases.HeartbeatRequest(tokns=["a"])), 'no "tokns" field'),  # type: ignore[call-arg]
        (lambda: Weir().worker(FLOW), "no handler"),
        (lambda: Weir().worker(work, concurrency=0), "at least 1"),
        (lambda: Weir().worker(work, handler(work.function)), "two different handlers"),
    ],
)
def test_a_mistake_is_named(mistake: Callable[[], object], message: str) -> None:
    with pytest.raises((WeirError, TypeError, ValueError), match=message):
        mistake()


def test_batches_fit_a_request() -> None:
    assert [len(batch) for batch in in_batches([1] * 1001, int)] == [1000, 1]
    assert list(in_batches([1, MAX_BATCH_BYTES + 1, 1], int)) == [[1], [MAX_BATCH_BYTES + 1], [1]]


def test_a_compensation_knows_what_it_undoes() -> None:
    def undo_of(**fields: Any) -> Undo | None:
        return Task(leases.LeasedTask(undo=leases.Undo(**fields))).undo

    failure = Failure(message="broken")
    assert undo_of(cancel_reason="why", task_id="t") == Undo("cancelled", "why", None, False, "t", ["t"], [])
    assert undo_of(failure=failure, outcome_known=True, item_indexes=[0, 2], task_id_prefix="t.") == Undo(
        "failed", "", failure, True, None, ["t.0", "t.2"], [0, 2]
    )
    assert Task(leases.LeasedTask()).undo is None


def test_an_error_crosses_to_another_process() -> None:
    error = pickle.loads(pickle.dumps(RunFailedError(Run(id="a", failure=Failure(message="broken")))))
    assert (type(error), error.code, error.run.id) == (RunFailedError, StatusCode.ABORTED, "a")
    assert str(error).endswith("broken")
