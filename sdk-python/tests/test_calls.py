"""What goes over the wire, which the conformance suite cannot see. A scripted server stands in."""

import asyncio
import os
from datetime import timedelta
from typing import Any
from unittest.mock import patch

import pytest
from grpc import StatusCode
from script import Script, scripted

from weir import AsyncWeir, Run, WeirError, Workflow
from weir.v1 import admin_service_pb2 as admin
from weir.v1 import workflow_service_pb2 as pb
from weir.v1.monitor_service_pb2 import WatchRunsRequest, WatchRunsResponse
from weir.v1.run_pb2 import Wait


def dispatched(run_id: str) -> pb.DispatchResponse:
    return pb.DispatchResponse(run=Run(id=run_id, definition_hash="hash"), created=True)


@scripted
async def test_calls_share_a_batch_and_only_the_unanswered_are_repeated(
    weir: AsyncWeir, script: Script
) -> None:
    calls = asyncio.gather(*(weir.dispatch(name) for name in "abc"), return_exceptions=True)
    answers = [pb.BatchAnswer(index=2, dispatch=dispatched("c")), pb.BatchAnswer(error=pb.CallError(code=5))]
    batch = await script.expect("Batch", pb.BatchResponse(answers=answers))
    again = await script.expect("Dispatch", pb.DispatchResponse(run=Run(id="b"), created=False))
    assert again == batch.calls[1].dispatch
    assert again.idempotency_key
    outcomes: list[Any] = await calls
    assert outcomes[0].code is StatusCode.NOT_FOUND
    assert [(run.id, run.created) for run in outcomes[1:]] == [("b", True), ("c", True)]


@scripted
async def test_a_known_definition_goes_by_its_hash_until_it_is_lost(weir: AsyncWeir, script: Script) -> None:
    flow = Workflow("flow").step("work")
    await asyncio.gather(weir.dispatch(flow), script.expect("Dispatch", dispatched("a")))
    second = asyncio.create_task(weir.dispatch(flow))
    assert (await script.expect("Dispatch", StatusCode.NOT_FOUND)).definition_hash == "hash"
    assert (await script.expect("Dispatch", dispatched("b"))).definition == flow.definition
    assert (await second).id == "b"


@scripted
async def test_a_timeout_spares_the_batch_and_closing_ends_it(weir: AsyncWeir, script: Script) -> None:
    patient = asyncio.create_task(weir.run("a").result())
    hasty = asyncio.create_task(weir.run("b").result(timedelta(seconds=1)))
    assert (await script.calls.get())[0] == "Batch"
    with pytest.raises(TimeoutError):
        await hasty
    assert not patient.done()
    assert script.calls.empty()
    await weir.close()
    with pytest.raises(WeirError, match="the client was closed"):
        await patient


@scripted
async def test_a_dispatch_carries_its_trace(_: AsyncWeir, script: Script) -> None:
    current, given = (f"00-{digit * 32}-{digit * 16}-01" for digit in "12")
    async with AsyncWeir(script.address, traceparent=lambda: current) as weir:
        for option, sent in ((None, current), (given, given)):
            await asyncio.gather(
                weir.dispatch("a", traceparent=option), script.expect("Dispatch", dispatched("a"))
            )
            assert script.headers["traceparent"] == sent


@scripted
async def test_a_watch_of_runs_resumes_from_its_cursor(weir: AsyncWeir, script: Script) -> None:
    updates = weir.watch_runs(workflow_name="flow")
    await asyncio.gather(anext(updates), script.expect("WatchRuns", WatchRunsResponse(cursor="one")))
    update, request = await asyncio.gather(
        anext(updates), script.expect("WatchRuns", WatchRunsResponse(runs=[Run(id="a")]))
    )
    assert (request.workflow_name, request.cursor, update.runs[0].id) == ("flow", "one", "a")
    await updates.aclose()


@scripted
async def test_any_call_is_retried_only_where_that_is_safe(weir: AsyncWeir, script: Script) -> None:
    limits = asyncio.create_task(weir.call(admin.ListLimitsRequest()))
    for answer in (StatusCode.UNAVAILABLE, admin.ListLimitsResponse()):
        await script.expect("ListLimits", answer)
    assert await limits == admin.ListLimitsResponse()
    with pytest.raises(WeirError, match="scripted"):
        await asyncio.gather(
            weir.call(admin.CreateTokenRequest()), script.expect("CreateToken", StatusCode.UNAVAILABLE)
        )

    messages = weir.stream(WatchRunsRequest())
    first = asyncio.ensure_future(anext(messages))
    await script.expect("WatchRuns", StatusCode.UNAVAILABLE)
    await script.expect("WatchRuns", [WatchRunsResponse(cursor="one"), StatusCode.UNAVAILABLE])
    assert (await first).cursor == "one"
    with pytest.raises(WeirError, match="scripted"):
        await anext(messages)


@scripted
async def test_an_execution_may_time_out(weir: AsyncWeir, script: Script) -> None:
    with pytest.raises(TimeoutError):
        await weir.execute("flow", timeout=timedelta(seconds=0.1))


@scripted
async def test_the_environment_supplies_what_the_options_leave_out(weir: AsyncWeir, script: Script) -> None:
    with patch.dict(os.environ, WEIR_ADDRESS=script.address, WEIR_NAMESPACE="env", WEIR_TOKEN="env\n"):
        clients = {"env": AsyncWeir(), "given": AsyncWeir(namespace="given", token=lambda: "given")}
    for name, client in clients.items():
        async with client:
            await asyncio.gather(client.run("a").status(), script.expect("GetRun", pb.GetRunResponse()))
        assert (script.headers["weir-namespace"], script.headers["authorization"]) == (name, f"Bearer {name}")


@scripted
async def test_an_answer_names_the_visit_that_was_last_shown(weir: AsyncWeir, script: Script) -> None:
    run = weir.run("a")

    def at(visit_id: str) -> Run:
        return Run(current_step="ok", wait=Wait(visit_id=visit_id))

    async def sent(**options: Any) -> object:
        reply = script.expect("AnswerGate", pb.AnswerGateResponse(run=at("unseen")))
        return (await asyncio.gather(run.answer_gate("approve", **options), reply))[1].visit_id

    assert await sent() == ""
    await asyncio.gather(run.status(), script.expect("GetRun", pb.GetRunResponse(run=at("one"))))
    await asyncio.gather(run.retry(), script.expect("RetryRun", pb.RetryRunResponse(run=at("unseen"))))
    assert [await sent(), await sent(step="ok"), await sent(step="other")] == ["one", "one", ""]
    assert await sent(visit_id="given") == "given"
    watch = run.watch()
    await asyncio.gather(anext(watch), script.expect("WatchRun", pb.WatchRunResponse(run=at("two"))))
    await watch.aclose()
    assert await sent() == "two"
