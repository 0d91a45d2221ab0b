"""Annotations, from a handler's definition to its result."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial, wraps
from typing import Annotated, Any, NotRequired, TypedDict
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, SecretStr
from script import Script, leased, scripted

from weir import (
    AsyncWeir,
    Run,
    RunStatus,
    State,
    Task,
    Weir,
    WeirError,
    Workflow,
    dump_json,
    handler,
    parse_json,
)
from weir.v1 import worker_service_pb2 as work
from weir.v1 import workflow_service_pb2 as pb

ID = UUID(int=7)
AT = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
PRICES = [Decimal("1.10"), Decimal("0.12345678901234567890123"), Decimal("5")]
TEXT = f'{{"id":"{ID}","at":"2030-01-02T03:04:05.000006Z","prices":[1.10,0.12345678901234567890123,5]}}'


class Model(BaseModel):
    id: UUID
    at: datetime
    prices: list[Decimal]


@dataclass
class Record:
    id: UUID
    at: datetime
    prices: list[Decimal]


class Keys(TypedDict):
    id: UUID
    at: datetime
    prices: list[Decimal]


class Outer(TypedDict):
    inner: list[Keys | None]
    note: NotRequired[str]


def result_of(function: Any, **fields: Any) -> Any:
    results = []

    async def check(weir: AsyncWeir, script: Script) -> None:
        weir.worker(handler(name="act")(function))
        stream = await script.open_stream()
        stream.send(leased("a", **fields))
        results.append(await stream.result("a"))

    scripted(check)()
    return results[0]


@pytest.mark.parametrize("kind", [Model, Record, Keys])
def test_states_items_and_outputs_are_converted_exactly(kind: Any) -> None:
    seen = []

    def act(state: kind, task: Task[kind]) -> kind:
        seen.extend([state, task.item])
        return state

    assert result_of(act, state_json=TEXT, item_json=TEXT).output_json == TEXT
    assert seen == [kind(id=ID, at=AT, prices=PRICES)] * 2


def test_a_typed_dict_keeps_the_keys_that_it_does_not_declare() -> None:
    async def act(state: Outer, task: Task) -> "Outer | None":
        assert state["inner"][0]
        assert state["inner"][0]["at"] == AT
        return state

    text = f'{{"inner":[{TEXT[:-1]},"more":1.5}},null],"_next_step":"end"}}'
    assert result_of(act, state_json=text).output_json == text


@pytest.mark.parametrize("kind", [dict, State, dict[str, int], Mapping[str, object], Any, "State"])
def test_a_dict_annotation_checks_nothing(kind: Any) -> None:
    def act(state: kind, task: Task) -> kind:
        return state

    assert result_of(act, state_json='{"a":"1","b":[0.5]}').output_json == '{"a":"1","b":[0.5]}'


def test_a_state_or_item_that_does_not_fit_fails_for_good_with_its_path() -> None:
    def act(state: Outer, task: Task[int]) -> None:
        raise AssertionError

    result = result_of(act, state_json=f'{{"inner":[{TEXT.replace("1.10", "true")}]}}')
    assert "state.inner[0].prices[0]: " in result.error.message
    assert (result.error.permanent, result.interrupted) == (True, False)
    assert "item: " in result_of(act, state_json='{"inner":[]}', item_json='"x"').error.message


def test_an_output_that_does_not_fit_fails_for_good_but_had_its_effect() -> None:
    def act(state: State, task: Task) -> Keys:
        return {"id": ID, "prices": []}  # type: ignore[typeddict-item]

    result = result_of(act)
    assert "output.at: Field required" in result.error.message
    assert (result.error.permanent, result.interrupted) == (True, True)
    assert "must be a JSON object, not a list" in result_of(lambda state, task: [1]).error.message


def test_a_compensation_converts_only_a_result_that_is_known() -> None:
    def act(state: State, task: Task[Model | None]) -> State:
        return {"id": task.item and task.item.id}

    assert result_of(act, item_json="{}", undo=work.Undo()).output_json == '{"id":null}'
    assert (
        result_of(act, item_json=TEXT, undo=work.Undo(outcome_known=True)).output_json == f'{{"id":"{ID}"}}'
    )


def test_annotations_are_found_behind_decorators_and_partials() -> None:
    def inner(database: object, state: Model, task: Task) -> Awaitable[Record]:
        return asyncio.sleep(0, Record(state.id, state.at, state.prices))

    @wraps(inner)
    def injecting(*args: Any) -> Any:
        return inner("database", *args)

    for function in (injecting, partial(inner, "database")):
        assert result_of(function, state_json=TEXT).output_json == TEXT


def test_a_model_is_written_as_it_says() -> None:
    class Styled(BaseModel):
        model_config = ConfigDict(ser_json_bytes="base64")
        next_step: str = Field(alias="_next_step")
        at: Annotated[datetime, PlainSerializer(lambda at: at.year, when_used="json")]
        data: bytes
        tags: set[str]

    value = Styled(_next_step="end", at=AT, data=b"\xff", tags={"a"})
    assert dump_json(value) == '{"_next_step":"end","at":2030,"data":"_w==","tags":["a"]}'


class Holder(BaseModel):
    value: Any


@pytest.mark.parametrize("wrap", [dict, Holder])
@pytest.mark.parametrize(
    "value", [b"text", b"\xff", bytearray(b"a"), float("nan"), Decimal("NaN"), SecretStr("s"), object()]
)
def test_what_json_cannot_hold_is_refused_with_its_path(wrap: Any, value: object) -> None:
    with pytest.raises(WeirError, match=r"^input\['a b'\]\[1\]\.value\[0\] is not JSON"):
        dump_json({"a b": [0, wrap(value=[value])]}, "input")


def test_a_cycle_is_refused_with_its_path() -> None:
    cycle: Any = {"a": []}
    cycle["a"].append(cycle)
    with pytest.raises(WeirError, match=r"^value\.a\[0\] is not JSON: Circular"):
        dump_json(cycle)


class Opaque:
    pass


def swapped(task: Task, state: State) -> None: ...
def opaque(state: Opaque, task: Task) -> None: ...
def scalar(state: int, task: Task) -> None: ...
def generator(state: State, task: Task) -> Iterator[State]:
    yield state


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda state: None, r"must take \(state, task\), but takes \(state\)"),
        (lambda state, task, more: None, "missing a required argument: 'more'"),
        (lambda state, task, *, more: None, "missing a required.* argument: 'more'"),
        (wraps(len)(lambda *args: None), "too many positional arguments"),
        (swapped, "in that order"),
        (opaque, "annotation that JSON cannot fill.*Opaque"),
        (scalar, "a state is a JSON object"),
        (generator, "not yield it"),
        ("name", "give a name as name="),
        (partial(swapped), "no name of its own"),
    ],
)
def test_a_signature_is_checked_when_the_handler_is_defined(
    function: Callable[..., Any], message: str
) -> None:
    with pytest.raises(WeirError, match=message):
        handler(function)


@handler
def early(state: "Later", task: Task) -> None: ...


class Later(BaseModel):
    n: int


def test_an_annotation_must_be_defined_by_the_time_a_worker_starts() -> None:
    def act(state: "Never", task: Task) -> None: ...  # type: ignore[name-defined]  # noqa: F821

    assert early.types().state is Later
    with pytest.raises(WeirError, match=r"handler 'act'.*'Never' is not defined"):
        Weir().worker(handler(act))


@scripted
async def test_inputs_signals_and_results_may_be_typed(weir: AsyncWeir, script: Script) -> None:
    flow = Workflow("flow", input_type=Model)
    done = Run(status=RunStatus.RUN_STATUS_COMPLETED, state_json=TEXT)
    record = Record(ID, AT, PRICES)
    result, sent = await asyncio.gather(
        weir.execute(flow, parse_json(TEXT, Model), result_type=Record),
        script.expect("Dispatch", pb.DispatchResponse(run=done)),
    )
    assert (result, sent.input_json) == (record, TEXT)
    _, sent = await asyncio.gather(
        weir.run("a").signal("go", record), script.expect("Signal", pb.SignalResponse())
    )
    assert sent.data_json == TEXT
    with pytest.raises(WeirError, match=r"^input\.id: Field required"):
        await weir.dispatch(flow, {"at": AT, "prices": []})
